"""An Optuna callback that ends a study once a worthwhile gain has become unlikely."""

import logging
import math
import threading
import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from attainable._boards import Board, from_study
from attainable._jax.devices import initialize_cpu_only
from attainable._util.errors import InputError
from attainable._util.read_options import MAX_AHEAD
from attainable.records._fitting import fit
from attainable.records._history import Histories, History
from attainable.records._models import Learning, RecordModel
from attainable.records._prior import Prior
from attainable.records._results import BoardFit, Fit
from attainable.records._settings import Settings
from attainable.records._statuses import REASONS, get_skip_statuses

if TYPE_CHECKING:
    import optuna

CHECK_GROWTH = 1.1  # of a study between checks, so that all checks together take time linear in its length
_DEFAULT_GAIN_FRACTION = 0.05  # of what tuning has gained so far
_MIN_EARLY_SCORE_COUNT = 8

_check_lock = threading.Lock()  # NumPyro traces a model through global state
_logger = logging.getLogger("optuna.attainable")  # so the reason shows among Optuna's lines, at its verbosity


@dataclass(frozen=True)
class Verdict:
    """Whether a study should stop, and why.

    Attributes:
        stop: The decision.
        reason: The same in a sentence.
        chance: Of a worthwhile gain within the horizon. None without an estimate.
        gain: The minimum improvement that was tested, in the objective's units. None if the decision needed none.
    """

    stop: bool
    reason: str
    chance: float | None = None
    gain: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the keys of the study's user attribute."""
        return {"stop": self.stop, "reason": self.reason, "chance": self.chance, "gain": self.gain}


@dataclass(frozen=True)
class StopWhenUnpromising:
    """An Optuna callback: stop when the probability of gaining `gain` in `within` trials is below `chance`.

    It checks whenever the study has grown by a tenth, and keeps its latest `Verdict` as a dictionary in
    `study.user_attrs["stopping"]`. That is its only state, so threads, processes and resumed studies can share it.
    A study without an estimate goes on, unless its bound leaves no room for the gain.

    Args:
        gain: The least improvement on the best value that is worth having, in the objective's units. By default a
            twentieth of what tuning has gained so far: of the distance from the best value to the better quartile of
            the first `min_trials`. With 0, any new best is worth having.
        within: How many more trials you would run for it, failed and pruned ones included.
        chance: Stop when the chance of that gain is below this.
        min_trials: How many trials must have a score before a forecast is trusted.
        bound: The best value that the objective allows, if there is one.
        objective: Its position or metric name, if the study has several. The others are ignored.
        model, prior: As for `fit`. For the learning model, the default prior is "tuning".
        seed: The same seed and values give the same decisions.

    Example:
        >>> import optuna
        >>> from attainable import records
        >>> stopper = records.StopWhenUnpromising(gain=0.01, within=50, bound=0)
        >>> study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
        >>> study.optimize(lambda trial: trial.suggest_float("x", -1, 1) ** 2, n_trials=500, callbacks=[stopper])
        >>> study.user_attrs["stopping"]["stop"]
        True
    """

    gain: float | None = None
    _: KW_ONLY
    within: int = 100
    chance: float = 0.1
    min_trials: int = 30
    bound: float | None = None
    objective: int | str | None = None
    model: str | RecordModel | None = None
    prior: Prior | str | PathLike[str] | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        """Validate now: an error raised at the first forecast would cost the user hours of trials."""
        if self.gain is not None and not (isinstance(self.gain, Real) and 0 <= self.gain < math.inf):
            raise InputError(f"gain is {self.gain!r}. Give the size of an improvement, 0 or more, in either direction.")
        if not (isinstance(self.within, Integral) and 1 <= self.within <= MAX_AHEAD):
            raise InputError(f"within is {self.within!r}. Give a whole number of trials, from 1 to {MAX_AHEAD:,}.")
        if not (isinstance(self.chance, Real) and 0 < self.chance < 1):
            raise InputError(f"chance is {self.chance!r}. Give a probability between 0 and 1, such as 0.1.")
        if not (isinstance(self.min_trials, Integral) and self.min_trials >= 2):
            raise InputError(f"min_trials is {self.min_trials!r}. Give a whole number of trials, 2 or more.")
        if self.bound is not None and not (isinstance(self.bound, Real) and math.isfinite(self.bound)):
            raise InputError(f"bound is {self.bound!r}. Give the best possible value as a number, or leave it out.")
        _ = self._settings

    def __call__(self, study: "optuna.Study", trial: "optuna.trial.FrozenTrial") -> None:
        with _check_lock:
            last = study.user_attrs.get("stopping", {"stop": False, "trials": 0})
            if last["stop"] and trial.number < last["trials"]:  # it was under way when the study was stopped
                study.stop()
            elif last["stop"] or trial.number + 1 >= CHECK_GROWTH * last["trials"]:
                self._check_study(study)

    def assess(self, study: "optuna.Study") -> Verdict:
        """Return the verdict for the study, without changing it. For ask-and-tell loops, which take no callbacks."""
        finished = [trial for trial in study.get_trials(deepcopy=False) if trial.state.is_finished()]
        if not any(trial.state.name == "COMPLETE" for trial in finished):
            return Verdict(False, "No trial has completed yet.")
        board = from_study(study, self.objective, keep_outliers=True)[0]
        return self._assess_boards([board], [len(finished)])[0]

    @cached_property
    def _settings(self) -> Settings:
        prior = "tuning" if self.prior is None and self.model == Learning.name else self.prior
        return Settings.from_options(self.model, prior, self.seed)

    def _check_study(self, study: "optuna.Study") -> None:
        verdict = self.assess(study)
        if verdict.stop:
            study.stop()
            _logger.info("Stopping the study. %s", verdict.reason)
        started_count = sum(trial.state.name != "WAITING" for trial in study.get_trials(deepcopy=False))
        study.set_user_attr("stopping", verdict.to_dict() | {"trials": started_count})

    def _assess_boards(self, boards: Sequence[Board], trial_counts: Sequence[int]) -> list[Verdict]:
        """Return a verdict for each board, from one fit. `trial_counts` include failed and pruned trials."""
        # A bound that the reader inferred is no ground for stopping.
        histories = Histories.from_boards([replace(board, bound=self.bound, problem=None) for board in boards])
        prepared = [
            self._prepare_forecast(histories[index], status, trial_counts[index])
            for index, status in enumerate(get_skip_statuses(histories))
        ]
        pending = [item for item in prepared if isinstance(item, Board)]
        results = iter(self._fit_boards(pending) if pending else ())
        return [item if isinstance(item, Verdict) else self._build_verdict(next(results)) for item in prepared]

    def _fit_boards(self, boards: list[Board]) -> Fit:
        """On the CPU, since a GPU's memory belongs to the user's training."""
        return fit(boards, model=self._settings.model, seed=self.seed, keep_draws=False, devices=initialize_cpu_only())

    def _prepare_forecast(self, history: History, status: Any, trial_count: int) -> Verdict | Board:
        """Return the board with its horizon and target, or the verdict if that needs no forecast."""
        if status == "beyond_bound":
            warnings.warn(f"The study will not be stopped. {REASONS[status]}", stacklevel=4)
            return Verdict(False, REASONS[status])
        if status == "reached_bound":
            return Verdict(True, REASONS[status], chance=0.0)
        if len(history) < self.min_trials:
            return Verdict(
                False, f"The number of trials with a score is {len(history)}, and min_trials is {self.min_trials}."
            )
        board, best = history.batch.boards[0], history.best
        gain = float(self._compute_default_gain(history) if self.gain is None else self.gain)
        if self.bound is not None and abs(self.bound - best) < gain * (1 - 1e-9):
            return Verdict(True, f"The bound leaves no room to improve on {best:.6g} by {gain:.3g}.", 0.0, gain)
        ahead = math.ceil(self.within * len(board) / trial_count)  # trials will fail or be pruned as often as before
        return replace(board, ahead=ahead, target=best - board.sign * gain)

    def _build_verdict(self, result: BoardFit) -> Verdict:
        best, target = result.board.best, result.board.target
        assert best is not None
        assert target is not None
        gain = abs(best - target) if self.gain is None else float(self.gain)
        if not (forecast := result.estimate and result.estimate.forecast):
            return Verdict(False, REASONS[result.status], gain=gain)
        chance = min(forecast.chance_of_record, forecast.chance_of_target or 0.0)  # a tie reaches a gain of 0
        event = f"improving on {best:.6g} by {gain:.3g} within {self.within:,} more trials"
        return Verdict(bool(chance < self.chance), f"The chance of {event} is {chance:.1%}.", chance, gain)

    def _compute_default_gain(self, history: History) -> float:
        """Measure from early trials, since later ones cluster near the best, and leave out failure penalties."""
        board = history.batch.boards[0]
        errors = board.sign * board.scores
        score_rows = np.flatnonzero(errors <= history.batch.max_error[0])
        early_count = max(np.count_nonzero(score_rows < self.min_trials), min(self.min_trials, _MIN_EARLY_SCORE_COUNT))
        return float(_DEFAULT_GAIN_FRACTION * (np.quantile(errors[score_rows[:early_count]], 0.25) - errors.min()))
