"""A fit as columns, with a row for each board."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Int, Shaped

from attainable._mcmc.results import DIAGNOSTICS, Posteriors
from attainable._util.errors import InputError
from attainable.records._arrays import Indices, scatter_rows, take_rows
from attainable.records._batches import build_batches, forecast_batch
from attainable.records._forecast.answers import Answers, build_answers
from attainable.records._forecast.kernel import ForecastKernel
from attainable.records._forecast.requests import ForecastRequest, Queries
from attainable.records._history import Histories
from attainable.records._models.base import Draws
from attainable.records._settings import Settings
from attainable.records._statuses import REASONS

_FORECAST_BLOCK_SIZE = 4096  # bounds the copies of draws that a new forecast makes


@dataclass(frozen=True, eq=False)
class FitTable:
    """The columns of a fit.

    Attributes:
        device: A description of the devices that ran the sampler.
        posteriors: Of the boards that were sampled, or None if none was. It has no sites if the draws were not kept.
        posterior_indices: Each board's row in `posteriors` and `check_draws`, or -1.
        check_draws: Where the draws were not kept, a few of them for `RecordModel.compare`.
        forecast_columns: What `forecast_batch` returned, for every board, or None if it has yet to run.
        stored_run: The contents of run.json, if the fit was loaded.
    """

    settings: Settings
    device: str
    histories: Histories
    statuses: Shaped[np.ndarray, " board"]
    posteriors: Posteriors | None
    posterior_indices: Int[np.ndarray, " board"]
    check_draws: Draws
    forecast_columns: dict[str, np.ndarray] | None
    stored_run: Mapping[str, Any] | None = None

    def __len__(self) -> int:
        return len(self.statuses)

    @cached_property
    def names(self) -> Shaped[np.ndarray, " board"]:
        return self.histories.get_column("name", object)

    @cached_property
    def answers(self) -> Answers:
        queries = Queries.from_request(self.settings.request, self.histories)
        columns = self._recompute_forecast_columns(queries) if self.forecast_columns is None else self.forecast_columns
        return build_answers(self.histories, queries, self.statuses, columns)

    @cached_property
    def reasons(self) -> Shaped[np.ndarray, " board"]:
        """Why each board has no estimate, or None."""
        reasons = self.histories.get_column("problem", object)
        has_no_problem = ~self.histories.has_field("problem")
        for status, reason in REASONS.items():
            reasons[(self.statuses == status) & has_no_problem] = reason
        is_cut_empty = (self.statuses == "no_scores") & ~np.isnat(self.histories.as_of)
        reasons[is_cut_empty] = "None of its rows up to the as-of date has a score."
        for index in np.flatnonzero(self.statuses == "not_converged"):
            if site := str(self.get_diagnostic("worst_site", slice(index, index + 1))[0]):
                reasons[index] += f" The worst site is {site!r}."
        return reasons

    def get_diagnostic(self, name: str, indices: Indices = slice(None)) -> Shaped[np.ndarray, " index"]:
        """Return one of `DIAGNOSTICS`, or `worst_site`. The value is arbitrary for a board that was not sampled."""
        assert name in (*DIAGNOSTICS, "worst_site")
        rows = self.posterior_indices[indices]
        return np.zeros(len(rows)) if self.posteriors is None else getattr(self.posteriors, name)[rows]

    def get_posteriors(self, indices: Indices) -> Posteriors:
        """Return the draws of boards that were sampled."""
        self.validate_draws()
        assert self.posteriors is not None
        return self.posteriors.take_rows(self.posterior_indices[indices])

    def validate_draws(self) -> None:
        if self.posteriors is not None and not self.posteriors.sites:
            raise InputError("This fit did not keep its draws. Fit again with keep_draws=True, or load a saved one.")

    def select_boards(self, indices: Indices) -> "FitTable":
        """Select boards. The draws are shared, and not copied."""
        return replace(
            self,
            histories=self.histories.take_boards(indices),
            statuses=self.statuses[indices],
            posterior_indices=self.posterior_indices[indices],
            forecast_columns=take_rows(self.forecast_columns, indices),
        )

    def with_request(self, request: ForecastRequest) -> "FitTable":
        request.validate_horizon(self.histories)
        self.validate_draws()
        return replace(self, settings=replace(self.settings, request=request), forecast_columns=None)

    def _recompute_forecast_columns(self, queries: Queries) -> dict[str, np.ndarray]:
        kernel, parts = make_kernel(self.settings, queries, keeps_check_draws=False), []
        estimated = np.flatnonzero(self.statuses == "ok")
        for start in range(0, len(estimated), _FORECAST_BLOCK_SIZE):
            block = estimated[start : start + _FORECAST_BLOCK_SIZE]
            for batch in build_batches(self.settings.model, self.histories.take_boards(block)):
                indices = block[batch.indices]
                posteriors, seed = self.get_posteriors(indices), self.settings.seed
                parts.append((indices, forecast_batch(kernel, batch, take_rows(queries, indices), posteriors, seed)))
        return scatter_rows(parts, len(self))


def make_kernel(settings: Settings, queries: Queries, keeps_check_draws: bool) -> ForecastKernel:
    return ForecastKernel(
        settings.model,
        has_days=bool((queries.days + queries.extension_days).any()),
        has_target=not np.isnan(queries.target).all(),
        has_extension=settings.request.extension is not None,
        keeps_check_draws=keeps_check_draws,
    )
