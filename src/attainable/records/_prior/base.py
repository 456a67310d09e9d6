"""What every learned prior provides, and the parts of its stored form that all versions share."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Float

from attainable._util.errors import InputError
from attainable._util.format_header import FormatHeader
from attainable.records._history import Histories

HEADER = FormatHeader(
    "attainable prior", 2, "a prior for leaderboards", "Give a file that `attainable learn-prior` wrote."
)

# The keys of a stored prior. Each value is unbounded; `_models.record_process.compute_priors` gives its meaning.
PARAMETERS = ("reach", "reach_scale", "pace", "pace_certainty", "stride", "stride_certainty", "persistence")
EVIDENCE = ("arrival_weight", "arrival_fading", "step_weight", "step_fading")


@dataclass(frozen=True)
class StoredPrior:
    """A parsed prior file, and its name for error messages."""

    content: Mapping[str, Any]
    source: str

    def read_array(self, key: str, shape: tuple[int, ...], row_names: Sequence[str] | None = None) -> np.ndarray:
        """Return the finite numbers under `key`. With `row_names`, they are stored as an object with those keys."""
        try:
            values = [self.content[key][name] for name in row_names] if row_names else self.content[key]
            return np.asarray_chkfinite(values, float).reshape(shape)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{self.source} is damaged: {key!r} lacks numbers that it needs. {HEADER.hint}") from error


@dataclass(frozen=True, eq=False, repr=False)
class Prior(ABC):
    """A prior that was learned from many boards. Made by `learn_prior`, and passed to `fit`.

    Attributes:
        evidence: The weights of a board's own records, in the order of `EVIDENCE`.
        typical_gains: Quantiles of the gain that followed a cut, in spreads: a backtest's fixed baseline.
        about: Where it came from.
    """

    version: ClassVar[int]
    evidence: Float[np.ndarray, " evidence"]
    typical_gains: Float[np.ndarray, " level"]
    about: dict[str, Any]

    def __repr__(self) -> str:
        return f"Prior({self.about})"

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Prior":
        """Read a file that `attainable learn-prior` or `save_prior` wrote, in this release or an earlier one."""
        try:
            content = json.loads(Path(path).read_bytes())
        except OSError as error:
            raise InputError(f"Cannot read the prior {path}: {error.strerror}. Check the path.") from error
        except (ValueError, RecursionError):
            content = None
        return cls.from_dict(content, str(path))

    @classmethod
    def from_dict(cls, content: Any, source: str = "The prior") -> "Prior":
        version, stored = HEADER.read_version(content, source), StoredPrior(content, source)
        subclass = next(subclass for subclass in Prior.__subclasses__() if subclass.version == version)
        return subclass._from_stored(
            stored,
            evidence=stored.read_array("evidence", (len(EVIDENCE),), EVIDENCE),
            typical_gains=stored.read_array("typical_gains", (7,)),
            about=content.get("about", {}),
        )

    def to_dict(self) -> dict[str, Any]:
        return HEADER.to_dict(self.version) | {
            "about": self.about,
            **self._to_stored(),
            "evidence": to_row_dict(EVIDENCE, self.evidence),
            "typical_gains": self.typical_gains.tolist(),
        }

    @abstractmethod
    def compute_learning_parameters(self, histories: Histories) -> Float[np.ndarray, "board parameter"]:
        """Return the `PARAMETERS` of a single record process for each board."""

    @classmethod
    @abstractmethod
    def _from_stored(cls, stored: StoredPrior, **common_fields: Any) -> Self: ...

    @abstractmethod
    def _to_stored(self) -> dict[str, Any]: ...


def to_row_dict(names: Sequence[str], values: Float[np.ndarray, "row ..."]) -> dict[str, Any]:
    return dict(zip(names, values.tolist(), strict=True))
