"""What the sampler returns: columns for a batch of problems, and a view of one row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, Int8, Shaped
from numpy.typing import NDArray

from attainable._jax.array_api import AnyArray, map_rows, pad_rows

DIAGNOSTICS = ("r_hat", "ess", "tail_ess", "divergences", "leapfrog_steps", "attempts", "converged")
"""A released schema: these are JSON fields, columns of summary.csv and variables of posterior.nc."""

_HOST_COLUMNS = (*DIAGNOSTICS, "worst_site")
_SITE_PREFIX = "site:"
_SCATTER_ROWS = 256  # a device takes replacement rows in groups of one size, which compiles once


@dataclass(frozen=True, eq=False)
class Posterior:
    """The draws of one problem, and their diagnostics.

    Attributes:
        sites: The model's parameters, each of shape (chain, draw, ...).
        diverged: For each draw, the number of divergent transitions since the previous draw.
        r_hat: The maximum rank-normalised split R-hat over the parameters.
        ess: The minimum bulk effective sample size.
        tail_ess: The minimum tail effective sample size.
        divergences: The number of divergent transitions after warm-up.
        leapfrog_steps: The number of leapfrog steps in the last attempt's trees, warm-up included.
        attempts: The number of sampler configurations that were tried.
        converged: Whether the last attempt passed the diagnostics.
        worst_site: The site whose R-hat or ESS is worst relative to its threshold, or "" if that is unknown.
    """

    sites: dict[str, Shaped[np.ndarray, "chain draw ..."]]
    diverged: Int8[np.ndarray, "chain draw"]
    r_hat: float
    ess: float
    tail_ess: float
    divergences: int
    leapfrog_steps: int
    attempts: int
    converged: bool
    worst_site: str = ""


@dataclass(frozen=True, eq=False)
class Posteriors:
    """The fields of `Posterior`, as columns.

    On a GPU, `sites` and `diverged` stay on the device, and are padded past `len(self)` to the size of a compiled
    program. Reduce them there with `map_draws`, or copy them with `to_host`.
    """

    sites: dict[str, Shaped[AnyArray, "row chain draw ..."]]
    diverged: Int8[AnyArray, "row chain draw"]
    r_hat: Float[np.ndarray, " problem"]
    ess: Float[np.ndarray, " problem"]
    tail_ess: Float[np.ndarray, " problem"]
    divergences: Int[np.ndarray, " problem"]
    leapfrog_steps: Int[np.ndarray, " problem"]
    attempts: Int[np.ndarray, " problem"]
    converged: Bool[np.ndarray, " problem"]
    worst_site: NDArray[np.str_]

    def __len__(self) -> int:
        return len(self.attempts)

    def __getitem__(self, index: int) -> Posterior:
        index = range(len(self))[index]
        return Posterior(
            sites={name: np.asarray(site[index]) for name, site in self.sites.items()},
            diverged=np.asarray(self.diverged[index]),
            **{name: getattr(self, name)[index].item() for name in _HOST_COLUMNS},
        )

    def map_draws(self, kernel: Callable[..., Any], *columns: Any, **options: Any) -> Any:
        """`kernel(sites, *columns)` as NumPy arrays, computed where the draws are. See `map_rows`."""
        return jax.tree.map(lambda result: result[: len(self)], map_rows(kernel, self.sites, *columns, **options))

    def to_host(self) -> "Posteriors":
        draws = jax.device_get({"sites": self.sites, "diverged": self.diverged})
        return replace(self, **jax.tree.map(lambda column: column[: len(self)], draws))

    def take_rows(self, indices: Int[np.ndarray, " index"] | slice) -> "Posteriors":
        """The selected rows, on the host."""
        return Posteriors(**jax.tree.map(lambda column: column[indices], vars(self.to_host())))

    def replace_rows(self, indices: Int[np.ndarray, " index"], rows: "Posteriors") -> "Posteriors":
        """A copy in which `rows`, which are on the host, replace those at `indices`."""
        columns: dict[str, Any] = {
            name: _replace_rows(getattr(self, name), indices, getattr(rows, name)) for name in _HOST_COLUMNS
        }
        draws: dict[str, Any]
        draws, new_draws = ({"sites": each.sites, "diverged": each.diverged} for each in (self, rows))
        if isinstance(self.diverged, np.ndarray):
            return Posteriors(**columns, **jax.tree.map(lambda a, b: _replace_rows(a, indices, b), draws, new_draws))
        for start in range(0, len(indices), _SCATTER_ROWS):
            group = pad_rows(np.arange(len(indices))[start : start + _SCATTER_ROWS], _SCATTER_ROWS)
            draws = _scatter_rows(draws, *jax.tree.map(lambda column: column[group], (indices, new_draws)))  # noqa: B023
        return Posteriors(**columns, **draws)

    def to_bytes(self) -> bytes:
        columns = dict(vars(self.to_host()))
        sites = {_SITE_PREFIX + name: site for name, site in columns.pop("sites").items()}
        np.savez(buffer := BytesIO(), allow_pickle=False, **columns, **sites)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Posteriors":
        with np.load(BytesIO(content)) as archive:
            sites = {key.removeprefix(_SITE_PREFIX): archive[key] for key in archive if key.startswith(_SITE_PREFIX)}
            return cls(sites, **{name: archive[name] for name in ("diverged", *_HOST_COLUMNS)})

    @classmethod
    def from_batches(cls, batches: Sequence["Posteriors"]) -> "Posteriors":
        """The rows of all batches, on the host."""
        return cls(**jax.tree.map(lambda *parts: np.concatenate(parts), *(vars(each.to_host()) for each in batches)))


def _replace_rows(column: np.ndarray, indices: Int[np.ndarray, " index"], rows: np.ndarray) -> np.ndarray:
    column = column.copy()
    column[indices] = rows
    return column


@jax.jit
def _scatter_rows(columns: Any, indices: Int[AnyArray, " index"], rows: Any) -> Any:
    return jax.tree.map(lambda column, new_rows: column.at[indices].set(new_rows), columns, rows)
