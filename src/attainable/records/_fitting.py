"""The `fit` function."""

from collections.abc import Iterable, Sequence
from os import PathLike

import jax

from attainable._boards import Board, recheck_heads
from attainable.records._jobs import Job, Progress, validate_boards
from attainable.records._models import RecordModel
from attainable.records._prior import Prior
from attainable.records._results import Fit
from attainable.records._settings import DEFAULT_DRAW_COUNT, Settings
from attainable.records._spans import Span, SpanLike


def fit(
    boards: Board | Iterable[Board],
    *,
    model: str | RecordModel | None = None,
    prior: Prior | str | PathLike[str] | None = None,
    ahead: int | SpanLike | None = None,
    until: SpanLike | None = None,
    target: float | None = None,
    as_of: SpanLike | None = None,
    seed: int = 0,
    draws: int = DEFAULT_DRAW_COUNT,
    keep_draws: bool = True,
    progress: Progress | None = None,
    devices: Sequence[jax.Device] | None = None,
    width: int | None = None,
) -> Fit:
    """Estimate each board's best attainable score, and forecast its record.

    Args:
        boards: From `read`, `from_frame`, `from_arrays`, `from_study` or `simulate`.
        model: The name of a built-in model, or a `RecordModel`. By default "mixture", or "learning" if `prior`
            is "tuning" or has format version 1.
        prior: What `learn_prior` returned, the file that it was saved to, or "tuning" for the built-in prior for
            automated searches.
        ahead: The horizon, as a number of further submissions or in any form that `until` takes. By default the
            board's own setting, or as many submissions again.
        until: The horizon, as a date, a time from the as-of date such as "28d", or a percentage of the submissions.
        target: A score whose chance and date of being reached are computed.
        as_of: The date from which forecasts count, or a cut such as "28d" or "50%". Later rows are ignored. By default
            each board's last row.
        seed: The same seed gives the same results.
        draws: The number of posterior draws in each of the four chains.
        keep_draws: Without the draws a fit is small, but it cannot be saved or asked about another horizon.
        progress: Called after each block with the number of boards in it.
        devices: Where to sample. By default a GPU if there is one and the job is large, and otherwise the CPU.
        width: How many boards a device samples in one vectorised call. By default up to 4,096 on a GPU. On a CPU,
            leave it unset: a value above 1 selects the GPU's code path, which is slower there.

    Returns:
        A result for every board: an estimate, or the reason why it has none.

    Example:
        >>> from attainable import records
        >>> result = records.fit(records.simulate(3).boards, ahead=500)
        >>> result.summary()[["board", "limit_0.05", "limit_0.95"]].shape
        (3, 3)
    """
    settings = Settings.from_options(model, prior, seed, draws, ahead=ahead, until=until, target=target)
    return Fit(Job.from_boards(cut_boards(boards, as_of), settings, devices, width).fit_boards(keep_draws, progress))


def cut_boards(boards: Board | Iterable[Board], as_of: SpanLike | Span | None) -> list[Board]:
    """Return the boards as they stood at `as_of`, or whole if it is None."""
    boards = validate_boards(boards)
    return boards if as_of is None else recheck_heads(list(map(Span.parse_cut(as_of, "as_of").cut_board, boards)))
