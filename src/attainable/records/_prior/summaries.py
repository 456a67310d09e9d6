"""The few numbers about a board from which the learned prior is made. None depends on the units."""

import numpy as np
from jaxtyping import Float

from attainable.records._history import Histories
from attainable.records._rows import RowGroup

SUMMARIES = (
    "length",
    "shortness",
    "far_room",
    "near_room",
    "unbatched",
    "lead",
    "lower_quartile",
    "upper_decile",
    "steady",
    "steady_top",
    "advancing",
)


def compute_summaries(histories: Histories) -> Float[np.ndarray, "board summary"]:
    """Return each board's summaries, in the order of `SUMMARIES`."""
    rows, count, room = histories.map_row_groups(_summarize_rows), histories.row_count, histories.room
    # Near 1 on a long board whose later half is no better than its earlier: there the scores are like independent
    # draws, and the closer together the best of them lie, the nearer is the limit.
    steady = count / (count + 300) * np.exp(-((rows["trend"] / 0.1) ** 2))
    # Near 0 up to some 20 records. Past that it is the log of their number, if the later half still gained much.
    later_gain = np.minimum(histories.get_record_height_at(0.5), 1)
    advancing = np.log1p((histories.record_count / 24) ** 4) / 4 * later_gain
    return np.column_stack(
        [
            np.log(count),
            1 / count,
            -np.log(1 / room + 0.05),
            -np.log(1 / room + 1),
            np.log(rows["batch_count"] / count),
            np.log(rows["runner_up"] + 0.01),
            rows["quantiles"][:, 0],
            np.log1p(np.minimum(rows["quantiles"][:, 1], 10)),
            steady,
            steady * np.log(rows["top_height"] + 0.003),
            advancing,
        ]
    )


def _summarize_rows(group: RowGroup) -> dict[str, np.ndarray]:
    count, is_worse_than_median = group.row_count, (group.heights > 1) & group.mask
    is_early = np.arange(group.mask.shape[1]) < count[:, None] // 2
    early_count = np.count_nonzero(is_worse_than_median & is_early, axis=1)
    late_count = np.count_nonzero(is_worse_than_median, axis=1) - early_count
    return {
        "trend": early_count / (count // 2) - late_count / (count - count // 2),
        "batch_count": group.count_batches(),
        "runner_up": group.sorted_heights[:, 1],
        "quantiles": group.get_quantiles([0.25, 0.9]),
        "top_height": group.get_height_at_rank(np.sqrt(count).astype(int)),
    }
