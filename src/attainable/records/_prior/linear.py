"""The learning model's prior, whose parameters are linear in a board's summaries. It is format version 1."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from attainable.records._history import Histories
from attainable.records._prior.base import PARAMETERS, Prior, StoredPrior, to_row_dict
from attainable.records._prior.summaries import SUMMARIES, compute_summaries


@dataclass(frozen=True, eq=False, repr=False)
class LinearPrior(Prior):
    """A prior for the learning model.

    Attributes:
        baseline: The parameters of a board with central summaries.
        ranges: Each summary's least, central and greatest value in training. The prior does not extrapolate.
    """

    version = 1
    baseline: Float[np.ndarray, " parameter"]
    effects: Float[np.ndarray, "summary parameter"]
    ranges: Float[np.ndarray, "summary 3"]

    def compute_learning_parameters(self, histories: Histories) -> Float[np.ndarray, "board parameter"]:
        minimum, center, maximum = self.ranges.T
        return self.baseline + np.vecmat(compute_summaries(histories).clip(minimum, maximum) - center, self.effects)

    @classmethod
    def _from_stored(cls, stored: StoredPrior, **common_fields: Any) -> Self:
        return cls(
            baseline=stored.read_array("baseline", (len(PARAMETERS),)),
            effects=stored.read_array("effects", (len(SUMMARIES), len(PARAMETERS)), SUMMARIES),
            ranges=stored.read_array("ranges", (len(SUMMARIES), 3), SUMMARIES),
            **common_fields,
        )

    def _to_stored(self) -> dict[str, Any]:
        return {
            "parameters": list(PARAMETERS),
            "baseline": self.baseline.tolist(),
            "effects": to_row_dict(SUMMARIES, self.effects),
            "ranges": to_row_dict(SUMMARIES, self.ranges),
        }
