"""What to forecast: as the user asked for it, and as a column for each setting."""

from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from attainable._util.errors import InputError
from attainable._util.read_options import MAX_AHEAD, parse_count
from attainable.records._arrays import DAY, NOT_A_TIME
from attainable.records._history import Histories
from attainable.records._spans import Span, SpanLike

# Two independent scores with one standard error differ at the 5% level if they are this many standard errors apart.
SIGNIFICANT_STANDARD_ERRORS = 1.96 * 2**0.5


@dataclass(frozen=True)
class ForecastRequest:
    """What to forecast. A horizon or target that is None is left to each board's own settings.

    Attributes:
        horizon: A number of further submissions, or a `Span`.
        extension: A duration or a fraction of the submissions so far, by which to extend the horizon for comparison.
    """

    horizon: int | Span | None = None
    target: float | None = None
    extension: Span | None = None

    @classmethod
    def from_options(
        cls, ahead: int | SpanLike | None = None, until: SpanLike | Span | None = None, target: float | None = None
    ) -> "ForecastRequest":
        if ahead is not None and until is not None:
            raise InputError("A forecast has one horizon. Give ahead or until, not both.")
        if target is not None and not (isinstance(target, Real) and np.isfinite(target)):
            raise InputError(f"target is {target!r}. Give a score, as a number.")
        target = None if target is None else float(target)
        if until is not None:
            return cls(Span.from_value(until, "until"), target)
        if isinstance(ahead, str) and (count := parse_count(ahead)) is not None:
            ahead = count
        if isinstance(ahead, Real) and not isinstance(ahead, np.timedelta64):
            if not (isinstance(ahead, Integral) and 0 <= int(ahead) <= MAX_AHEAD):
                raise InputError(f"ahead is {ahead!r}. Give a whole number of submissions, from 0 to {MAX_AHEAD:,}.")
            return cls(int(ahead), target)
        return cls(None if ahead is None else Span.from_value(ahead, "ahead"), target)  # type: ignore[arg-type]

    def with_defaults(self, defaults: "ForecastRequest") -> "ForecastRequest":
        return replace(defaults, **{name: value for name, value in vars(self).items() if value is not None})

    def validate_horizon(self, histories: Histories) -> None:
        """Raise `InputError` if the horizon needs dates that a board lacks, or precedes every as-of date."""
        has_rows = histories.submission_count > 0
        is_timed = [isinstance(span, Span) and span.fraction is None for span in (self.horizon, self.extension)]
        if any(is_timed) and len(undated := histories.boards[has_rows & ~histories.has_dates]):
            raise InputError(
                f"Board {undated[0].name!r} has no dates, so it has no forecast by date. Use ahead instead, "
                "with a number of submissions or a percentage."
            )
        until = self.horizon.date if isinstance(self.horizon, Span) else None
        if until is not None and has_rows.any() and until < (earliest := histories.as_of[has_rows].min()):
            raise InputError(
                f"until is {until.astype('M8[s]')}, but forecasts start at {earliest.astype('M8[s]')}. "
                "Give a later date, or use backtest to forecast the past."
            )


@dataclass(frozen=True, eq=False)
class Queries:
    """A `ForecastRequest` and the boards' own settings, resolved for each board.

    Attributes:
        ahead: The horizon in submissions, or 0 where it is a date.
        until: The horizon as a date, or NaT where it is a count.
        days: From the as-of date to `until`, or 0.
        is_past: Whether `until` precedes the as-of date.
        target: NaN where there is none.
        standard_error: Of the best score. NaN where there is none.
        extension_submissions, extension_days: What the request's extension adds to the horizon, or 0.
    """

    ahead: Int[np.ndarray, " board"]
    until: Shaped[np.ndarray, " board"]
    days: Float[np.ndarray, " board"]
    is_past: Bool[np.ndarray, " board"]
    target: Float[np.ndarray, " board"]
    standard_error: Float[np.ndarray, " board"]
    extension_submissions: Float[np.ndarray, " board"]
    extension_days: Float[np.ndarray, " board"]

    @classmethod
    def from_request(cls, request: ForecastRequest, histories: Histories) -> "Queries":
        ahead, until = _resolve_horizon(request.horizon, histories)
        extension_submissions, extension_end = _resolve_horizon(request.extension or 0, histories)
        days = np.nan_to_num((until - histories.as_of) / DAY)
        return cls(
            ahead=np.where(np.isnat(until), ahead, 0).astype(np.int64),
            until=until,
            days=days.clip(0),
            is_past=days < 0,
            target=histories.get_column("target") if request.target is None else np.full(len(days), request.target),
            standard_error=_gather_standard_errors(histories),
            extension_submissions=extension_submissions,
            extension_days=np.nan_to_num((extension_end - histories.as_of) / DAY),
        )

    def get_significant_scores(self, histories: Histories) -> Float[np.ndarray, " board"]:
        """Return the nearest score that the test set could distinguish from the best."""
        return histories.best - histories.sign * SIGNIFICANT_STANDARD_ERRORS * self.standard_error


def _resolve_horizon(
    horizon: int | Span | None, histories: Histories
) -> tuple[Float[np.ndarray, " board"], Shaped[np.ndarray, " board"]]:
    """Return a count and a date for each board. The count applies where the date is NaT."""
    counts, no_dates = histories.submission_count, np.full(len(histories), NOT_A_TIME)
    if horizon is None:
        ahead = histories.get_column("ahead")
        return np.where(np.isnan(ahead), counts, ahead), histories.get_column("until", "M8[us]")
    if not isinstance(horizon, Span):
        return np.full(len(counts), float(horizon)), no_dates
    if horizon.fraction is not None:
        return np.ceil(horizon.fraction * counts - 1e-9), no_dates
    dates = histories.as_of + horizon.duration if horizon.date is None else np.full_like(no_dates, horizon.date)
    return np.zeros(len(counts)), dates


def _gather_standard_errors(histories: Histories) -> Float[np.ndarray, " board"]:
    """Return the standard error of each best score or, if that is blank, of the nearest score that has one."""
    standard_errors = histories.get_submission_values("standard_errors", histories.best_record, np.nan)
    for index in np.flatnonzero(np.isnan(standard_errors) & histories.has_field("standard_errors")):
        board = histories.boards[index]
        if len(rows := np.flatnonzero(~np.isnan(board.standard_errors))):
            standard_errors[index] = board.standard_errors[rows[np.argmin(board.sign * board.scores[rows])]]
    return standard_errors
