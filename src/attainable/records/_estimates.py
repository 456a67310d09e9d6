"""One board's answers, as a view of a row of a `FitTable`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Int, Shaped

from attainable._boards import Board
from attainable._mcmc.results import Posterior
from attainable.records._forecast.kernel import LEVELS, WAIT_LEVELS
from attainable.records._prior.mixture import KINDS
from attainable.records._settings import Settings
from attainable.records._statuses import Status
from attainable.records._table import FitTable

Quantiles = dict[float, float]


@dataclass(frozen=True, eq=False)
class Forecast:
    """The record from the as-of date to a horizon.

    Attributes:
        ahead: Further submissions at each point of the path; the median, where the horizon is a date.
        dates: Of each point, if the board has dates. Where the horizon is a count, they assume the recent rate.
        path: Quantiles of the record, ascending, at `LEVELS`.
        chance_of_record: That the best score is beaten by the horizon.
        chance_of_target: That the target is reached by the horizon, if there is one.
        until: The horizon, if it is a date.
    """

    ahead: Int[np.ndarray, " point"]
    dates: Shaped[np.ndarray, " point"] | None
    path: Float[np.ndarray, "point level"]
    chance_of_record: float
    chance_of_target: float | None
    until: np.datetime64 | None

    @property
    def quantiles(self) -> Quantiles:
        """Of the record at the horizon."""
        return _key_by_level(self.path[-1])


@dataclass(frozen=True)
class Target:
    """The prospect of reaching a score.

    Attributes:
        chance_ever: The probability that the score is attainable, with no deadline.
        wait_submissions: The number of further submissions by which the chance reaches half of `chance_ever`. None if
            that is more than a thousand times the submissions so far.
        wait_days: The same in days from the as-of date, if the board has dates.
        dates: The dates by which the chance reaches 5%, 50% and 95% of `chance_ever`, each None if it is too far off.
            None for a board without dates.
        reached: Whether a submission has reached the score. Then the waits are 0.
        reached_date, reached_label: Of the first such submission.
    """

    score: float
    chance_ever: float
    wait_submissions: int | None
    wait_days: float | None
    dates: dict[float, np.datetime64 | None] | None
    reached: bool
    reached_date: np.datetime64 | None
    reached_label: str | None


@dataclass(frozen=True)
class SignificantGain:
    """The prospect of a gain that the test set could distinguish from noise.

    Attributes:
        score: The best score, improved by 1.96 standard errors of a difference between two scores.
        standard_error: Of one score.
        chance_by_horizon, chance_ever: That the record reaches `score`.
    """

    score: float
    standard_error: float
    chance_by_horizon: float | None
    chance_ever: float


@dataclass(frozen=True, eq=False)
class Estimate:
    """The answers for one board.

    Attributes:
        limit: Quantiles of the best attainable score, ascending, keyed by level.
        limit_determined: Whether the data rule out over two thirds of the room that the prior allows.
        forecast: None if the horizon is a date before the as-of date.
        target: None if no target was given.
        significant_gain: None if the board has no standard error.
        kind: The kind of board that the data favour: "independent", "search", "learning" or "s_curve". This and the
            next two are None unless the model is the mixture.
        kind_probabilities: The posterior probability of each kind.
        chance_at_limit: That the best score so far is the limit.
        model_answers: The board's row of what `RecordModel.summarize_draws` returned.
    """

    limit: Quantiles
    limit_determined: bool
    forecast: Forecast | None
    target: Target | None
    significant_gain: SignificantGain | None
    kind: str | None
    kind_probabilities: dict[str, float] | None
    chance_at_limit: float | None
    model_answers: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class BoardRow:
    """One board's row of a fit."""

    table: FitTable
    index: int

    @property
    def board(self) -> Board:
        return self.table.histories.boards[self.index]

    @property
    def settings(self) -> Settings:
        return self.table.settings

    @property
    def status(self) -> Status:
        return self.table.statuses[self.index]

    @property
    def reason(self) -> str | None:
        return self.table.reasons[self.index]

    @property
    def as_of(self) -> np.datetime64 | None:
        """The date from which forecasts count, if the board has dates."""
        return self._get_value(self.table.histories.as_of)

    @property
    def best_label(self) -> str | None:
        return self.table.answers.best_label[self.index]

    @cached_property
    def posterior(self) -> Posterior | None:
        """The diagnostics, if the board was sampled."""
        row, posteriors = self.table.posterior_indices[self.index], self.table.posteriors
        return None if posteriors is None or row < 0 else posteriors[row]

    @cached_property
    def room(self) -> Quantiles | None:
        """Quantiles of the distance from the best score to the limit."""
        return _key_by_level(self.table.answers.room[self.index]) if self.status == "ok" else None

    @cached_property
    def estimate(self) -> Estimate | None:
        if self.status != "ok":
            return None
        answers = self.table.answers
        kind, kind_probabilities = answers.kind[self.index], answers.kind_probabilities[self.index].tolist()
        return Estimate(
            limit=_key_by_level(answers.limit[self.index]),
            limit_determined=self._get_value(answers.limit_determined),
            forecast=self._build_forecast(),
            target=self.target,
            significant_gain=self._build_significant_gain(),
            kind=kind,
            kind_probabilities=kind and dict(zip(KINDS, kind_probabilities, strict=True)),
            chance_at_limit=self._get_value(answers.chance_at_limit),
            model_answers={name: column[self.index] for name, column in answers.model.items()},
        )

    @cached_property
    def target(self) -> Target | None:
        """The estimate's target. A board without an estimate has one too, if it has reached the score."""
        targets = self.table.answers.targets
        if not targets.is_present[self.index]:
            return None
        wait_submissions = self._get_value(targets.wait_submissions)
        dates = {level: self._get_value(column) for level, column in zip(WAIT_LEVELS, targets.dates.T, strict=True)}
        return Target(
            score=self._get_value(targets.score),
            chance_ever=self._get_value(targets.chance_ever),
            wait_submissions=None if wait_submissions is None else int(wait_submissions),
            wait_days=self._get_value(targets.wait_days),
            dates=dates if self.board.has_dates else None,
            reached=self._get_value(targets.reached),
            reached_date=self._get_value(targets.reached_date),
            reached_label=targets.reached_label[self.index],
        )

    def _build_forecast(self) -> Forecast | None:
        answers, paths = self.table.answers, self.table.answers.paths
        if not paths.is_present[self.index]:
            return None
        points = self.index, paths.mask[self.index]
        return Forecast(
            ahead=paths.ahead[points],
            dates=paths.dates[points] if self.board.has_dates else None,
            path=paths.quantiles[points],
            chance_of_record=self._get_value(paths.chance_of_record),
            chance_of_target=self._get_value(answers.targets.chance_by_horizon),
            until=self._get_value(answers.until),
        )

    def _build_significant_gain(self) -> SignificantGain | None:
        gains = self.table.answers.significant_gains
        columns = gains.score, gains.standard_error, gains.chance_by_horizon, gains.chance_ever
        return SignificantGain(*map(self._get_value, columns)) if gains.is_present[self.index] else None

    def _get_value(self, column: Shaped[np.ndarray, " board"]) -> Any:
        """Return a Python number or a `datetime64`, or None for NaN and NaT."""
        value = column[self.index]
        if value != value:
            return None
        return value if column.dtype.kind == "M" else value.item()


def _key_by_level(values: Float[np.ndarray, " level"]) -> Quantiles:
    return dict(zip(LEVELS, values.tolist(), strict=True))
