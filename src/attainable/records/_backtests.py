"""Fit the early part of each board, and score the forecasts against what followed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, overload

import numpy as np
import pandas as pd
from jaxtyping import Bool, Shaped

from attainable._boards import Board
from attainable._util.formatting import format_count
from attainable._util.text_tables import Tabular
from attainable.records._backtest_metrics import BASELINES, TOLERANCE, compute_metrics, to_ascending_gains
from attainable.records._columns import Field, group_by_level, to_frame, to_python
from attainable.records._fitting import cut_boards
from attainable.records._forecast.kernel import LEVELS
from attainable.records._forecast.requests import ForecastRequest, Queries
from attainable.records._history import Histories
from attainable.records._jobs import Job, Progress
from attainable.records._results import Fit
from attainable.records._settings import ModelLike, Settings, build_comparison
from attainable.records._spans import Span, SpanLike, count_rows_until


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """Forecasts made at a cut, and their scores.

    Attributes:
        cut: Where the boards were cut.
        fit: Of the rows up to the cut, with each board's forecast running to its own end.
        boards: The whole boards, in the same order.
    """

    cut: Span
    fit: Fit
    boards: list[Board]

    def __repr__(self) -> str:
        return "\n".join(self.format_sentences())

    def summary(self) -> pd.DataFrame:
        """Return a row for each board. One with no estimate, or nothing after the cut, has a `status` that says so."""
        columns = {name: field for name, field in self._board_fields.items() if name not in ("limit", "forecast")}
        return to_frame(columns | self._metric_fields)

    @cached_property
    def outcomes(self) -> list[dict[str, Any]]:
        """Each board's entry in `attainable backtest --json`."""
        metrics = to_python(Field(self._metric_fields, self.is_evaluated))
        return [
            entry | (extra or {}) for entry, extra in zip(to_python(Field(self._board_fields)), metrics, strict=True)
        ]

    @cached_property
    def scores(self) -> dict[str, Any]:
        """Means over the boards that could be evaluated: the coverages, the pinball loss, and the baselines' losses."""
        return self.average_metrics(self.is_evaluated)

    @cached_property
    def is_evaluated(self) -> Bool[np.ndarray, " board"]:
        return (self._statuses == "ok") & self.fit.table.answers.paths.is_present

    def average_metrics(self, is_included: Bool[np.ndarray, " board"]) -> dict[str, Any]:
        """Return `scores` for some of the evaluated boards."""
        count = int(is_included.sum())
        means = {name: float(column[is_included].mean()) if count else None for name, column in self._metrics.items()}
        baselines = {name: means.pop(f"loss_{name}") for name in BASELINES}
        return {"judged": count, **means, "baselines": baselines}

    def calibration(self) -> pd.DataFrame:
        """Return, for each level, the fractions of final records that gained less than, and at most, that quantile.

        A calibrated level lies between the two, which differ where both the quantile and the gain are 0.
        """
        table = self.fit.table
        final_gains = table.histories.to_gains(self._full_histories.best)[:, None]
        residuals = (final_gains - to_ascending_gains(table, table.answers.paths.quantiles[:, -1]))[self.is_evaluated]
        flags = {"below": residuals < -TOLERANCE, "at_or_below": residuals <= TOLERANCE}
        return pd.DataFrame({name: pd.DataFrame(values, columns=LEVELS).mean() for name, values in flags.items()})

    def format_sentences(self) -> list[str]:
        scores, statuses = self.scores, pd.Series(self._statuses)
        total = format_count(len(self.boards), "board")
        counts = f"Cut at {self.cut.text}, {scores['judged']:,} of {total} can be evaluated."
        if skipped := statuses[statuses != "ok"].value_counts().to_dict():
            counts += f" Left out: {', '.join(f'{count:,} {name}' for name, count in skipped.items())}."
        if not scores["judged"]:
            return [counts]
        baselines = ", ".join(f"{name.replace('_', ' ')} {loss:.4f}" for name, loss in scores["baselines"].items())
        return [
            counts,
            f"The final record fell inside the 90% forecast interval on {scores['forecast_covered']:.0%} of them, "
            f"and the record stayed inside the 90% band all the way on {scores['path_covered']:.0%}.",
            f"The final record beat the optimistic end of the limit's 90% interval on {scores['beaten']:.0%}. It lay "
            f"inside that interval on {scores['limit_covered']:.0%}; a board that stops short of its limit does not.",
            f"The pinball loss, where lower is better, was {scores['loss']:.4f}. Baselines: {baselines}.",
        ]

    def to_dict(self) -> dict[str, Any]:
        return {"cut": self.cut.text, **self.scores, "boards": self.outcomes}

    @cached_property
    def _full_histories(self) -> Histories:
        return Histories.from_boards(self.boards, exclude_penalties=False)

    @cached_property
    def _statuses(self) -> Shaped[np.ndarray, " board"]:
        """A board whose later rows are suspect has no trustworthy final record."""
        table, full = self.fit.table, self._full_histories
        statuses = np.where((table.statuses == "ok") & full.has_field("problem"), "suspect_data", table.statuses)
        statuses[(table.histories.submission_count == full.submission_count) & (full.submission_count > 0)] = (
            "nothing_after_cut"
        )
        return statuses

    @cached_property
    def _board_fields(self) -> dict[str, Field]:
        table, full = self.fit.table, self._full_histories
        histories, answers = table.histories, table.answers
        return {
            "board": Field(table.names),
            "direction": Field(np.where(histories.sign > 0, "min", "max")),
            "status": Field(self._statuses),
            "submissions": Field(histories.submission_count),
            "later_submissions": Field(full.submission_count - histories.submission_count),
            "best": Field(histories.best),
            "final": Field(full.best),
            "limit": group_by_level(answers.limit, answers.has_estimate),
            "forecast": group_by_level(answers.paths.quantiles[:, -1], answers.paths.is_present),
        }

    @property
    def _metric_fields(self) -> dict[str, Field]:
        return {name: Field(column, self.is_evaluated) for name, column in self._metrics.items()}

    @cached_property
    def _metrics(self) -> dict[str, Shaped[np.ndarray, " board"]]:
        with np.errstate(all="ignore"):  # boards that are not evaluated have NaN
            return compute_metrics(self.fit.table, self._full_histories)


@dataclass(frozen=True, eq=False, repr=False)
class BacktestComparison(Tabular):
    """Backtests of several models at one cut, compared on the boards that all of them could evaluate.

    Attributes:
        backtests: By the model's name.
    """

    backtests: dict[str, Backtest]

    def summary(self) -> pd.DataFrame:
        """Return a row for each model, best first, with the fields of `Backtest.scores`.

        `loss_difference` is the excess over the best model's loss, and `loss_difference_error` its standard error.
        """
        is_common = np.logical_and.reduce([result.is_evaluated for result in self.backtests.values()])
        losses = pd.DataFrame({name: result.summary()["loss"][is_common] for name, result in self.backtests.items()})
        order = losses.mean().sort_values(kind="stable").index
        differences = losses.sub(losses[order[0]], axis=0)
        rows = []
        for name in order:
            scores = self.backtests[name].average_metrics(is_common)
            baselines = {f"loss_{baseline}": loss for baseline, loss in scores.pop("baselines").items()}
            errors = {"loss_difference": differences[name].mean(), "loss_difference_error": differences[name].sem()}
            rows.append({"model": name, **scores, **errors, **baselines})
        return pd.DataFrame(rows)

    def to_rows(self) -> list[list[str]]:
        rows = [["model", "boards", "loss", "against the best", "forecast covered", "limit beaten"]]
        for row in self.summary().to_dict("records"):
            cells = [""] * 4
            if row["judged"]:
                error = f" ± {row['loss_difference_error']:.4f}" if row["loss_difference_error"] > 0 else ""
                difference = f"{row['loss_difference']:+.4f}{error}" if len(rows) > 1 else ""
                cells = [f"{row['loss']:.4f}", difference, f"{row['forecast_covered']:.0%}", f"{row['beaten']:.0%}"]
            rows.append([row["model"], f"{row['judged']:,}", *cells])
        return rows

    def to_dict(self) -> dict[str, Any]:
        return {
            "cut": next(iter(self.backtests.values())).cut.text,
            "comparison": self.summary().to_dict("records"),
            "models": {name: result.to_dict() for name, result in self.backtests.items()},
        }


@overload
def backtest(
    boards: Board | Iterable[Board], cut: SpanLike, *, model: ModelLike | None = ..., **options: Any
) -> Backtest: ...  # type: ignore[overload-overlap]
@overload
def backtest(
    boards: Board | Iterable[Board],
    cut: SpanLike,
    *,
    model: Sequence[ModelLike] | Mapping[str, ModelLike],
    **options: Any,
) -> BacktestComparison: ...
def backtest(
    boards: Board | Iterable[Board],
    cut: SpanLike,
    *,
    model: ModelLike | Sequence[ModelLike] | Mapping[str, ModelLike] | None = None,
    as_of: SpanLike | None = None,
    keep_draws: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Backtest | BacktestComparison:
    """Fit each board's rows up to a cut, and score the forecast against the later rows.

    The fit sees no later score. The count or the last date of the later rows sets the horizon.

    Args:
        boards: As for `fit`.
        cut: A percentage of each board's rows such as "50%", and then the forecast is for as many rows as followed.
            Or a time from its first row such as "28d", or a date, and then the forecast is for the date of its last
            row, at the rate of submissions seen before the cut.
        model: As for `fit`. Give a list of models, or a dict of them by name, to compare them.
        as_of: Ignore the rows after this.
        keep_draws, progress: As for `fit`.
        options: `prior`, `seed`, `draws` and `target`, as for `fit`; and `ahead` or `until`, to stop short of the end.

    Example:
        >>> from attainable import records
        >>> result = records.backtest(records.simulate(20).boards, "28d")
        >>> result.scores["forecast_covered"] > 0.7
        True
    """
    span, boards = Span.parse_cut(cut, "cut"), cut_boards(boards, as_of)

    def run_backtest(settings: Settings) -> Backtest:
        job, full_boards = plan_backtest(boards, span, settings)
        return Backtest(span, Fit(job.fit_boards(keep_draws, progress)), full_boards)

    if isinstance(model, str) or not isinstance(model, Sequence | Mapping):
        return run_backtest(Settings.from_options(model, **options))
    return BacktestComparison({name: run_backtest(each) for name, each in build_comparison(model, **options).items()})


def plan_backtest(boards: list[Board], cut: Span, settings: Settings) -> tuple[Job, list[Board]]:
    """Return the fit of the rows up to the cut, and the boards as far as they are forecast."""
    request, training_boards = settings.request, cut_boards(boards, cut)
    if request.horizon is None:
        counts = [board.ahead for board in boards]
        dates = [None] * len(boards)
    else:
        histories = Histories.from_boards(training_boards)
        request.validate_horizon(histories)
        queries = Queries.from_request(request, histories)
        counts = np.ma.array(queries.ahead, mask=~np.isnat(queries.until)).tolist()
        dates = [None if np.isnat(until) else until for until in queries.until]
    pairs = map(_set_horizon, training_boards, boards, counts, dates, [cut] * len(boards))
    training_boards, full_boards = map(list, zip(*pairs, strict=True))
    return Job.from_boards(
        training_boards, replace(settings, request=ForecastRequest(target=request.target))
    ), full_boards


def _set_horizon(
    training: Board, board: Board, ahead: int | None, until: np.datetime64 | None, cut: Span
) -> tuple[Board, Board]:
    if not len(board):
        return training, board
    if until is None and (ahead is not None or cut.fraction is not None):
        full = board if ahead is None else board.take_first_rows(len(training) + ahead)
        return replace(training, ahead=len(full) - len(training), until=None), full
    full = board if until is None else board.take_first_rows(max(len(training), count_rows_until(board, until)))
    return replace(training, ahead=None, until=board.times[-1] if until is None else min(until, board.times[-1])), full
