"""What `fit` returns."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pandas as pd
from jaxtyping import Float

from attainable._boards import Board
from attainable._boards.collection import get_board_index
from attainable._util.errors import InputError
from attainable.records import _formatting
from attainable.records._batches import make_board_rng
from attainable.records._columns import build_columns, build_entries, build_path_frame, to_frame
from attainable.records._estimates import BoardRow
from attainable.records._forecast.kernel import thin_draws
from attainable.records._forecast.requests import ForecastRequest
from attainable.records._models.base import Draws, PredictiveCheck
from attainable.records._ranking import rank_by_target
from attainable.records._settings import Settings
from attainable.records._spans import Span, SpanLike
from attainable.records._table import FitTable

if TYPE_CHECKING:
    import xarray


class BoardFit(BoardRow):
    """One board's result: an `estimate` if `status` is "ok", and otherwise a `reason`."""

    def __repr__(self) -> str:
        return _formatting.format_board(self)

    @property
    def draws(self) -> dict[str, Float[np.ndarray, "chain draw ..."]]:
        """The limit in the user's units, and the model's own sites."""
        sites = self._get_sites()
        return {"limit": self.table.histories[self.index].score_at(sites["gap"]), **sites}

    def compare(self) -> PredictiveCheck | None:
        """Return observed values beside the model's replicas of them, if the model offers such a check."""
        row = self.table.posterior_indices[self.index]
        if self.posterior is not None and not self.posterior.sites:
            sites = {name: site[row] for name, site in self.table.check_draws.items()}
        else:
            sites = thin_draws({name: site[None] for name, site in self._get_sites().items()})
            sites = {name: site[0] for name, site in sites.items()}
        if not sites:
            return None
        draws = {name: site.reshape(-1, *site.shape[2:]).astype(float) for name, site in sites.items()}
        history = self.table.histories[self.index]
        return self.settings.model.compare(history, draws, make_board_rng(history, self.settings.seed))

    def to_dict(self) -> dict[str, Any]:
        """Return the board's entry in `attainable fit --json`."""
        return build_entries(self.table.select_boards(np.array([self.index])))[0]

    def _get_sites(self) -> Draws:
        if self.posterior is None:
            raise InputError(f"Board {self.board.name!r} has no draws. {self.reason}")
        self.table.validate_draws()
        return self.posterior.sites


class Fit(Sequence[BoardFit]):
    """The results for many boards, in their order. Index it by position or by a board's name.

    Attributes:
        table: The results as columns. A `BoardFit` is a view of one row.
    """

    def __init__(self, table: FitTable) -> None:
        self.table = table

    @property
    def settings(self) -> Settings:
        """The model, the seed and what was forecast."""
        return self.table.settings

    @property
    def boards(self) -> list[Board]:
        """The boards as they were fitted."""
        return self.table.histories.boards.tolist()

    @property
    def device(self) -> str:
        """The devices that ran the sampler, such as "2 × CPU core"."""
        return self.table.device

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[BoardFit]:
        return (BoardFit(self.table, index) for index in range(len(self)))

    @overload
    def __getitem__(self, key: int | str) -> BoardFit: ...
    @overload
    def __getitem__(self, key: slice) -> "Fit": ...
    def __getitem__(self, key: int | str | slice) -> "BoardFit | Fit":
        if isinstance(key, slice):
            return Fit(self.table.select_boards(key))
        if not isinstance(key, str):
            return BoardFit(self.table, range(len(self))[key])
        return BoardFit(self.table, get_board_index(key, self._indices_by_name))

    def __repr__(self) -> str:
        return _formatting.format_fit(self)

    def _repr_html_(self) -> str:
        return _formatting.format_html(self)

    def summary(self) -> pd.DataFrame:
        """Return a row for each board, with the fields of `attainable fit --json`, flattened like `limit_0.05`."""
        return to_frame(build_columns(self.table))

    def to_dicts(self) -> list[dict[str, Any]]:
        """Return `BoardFit.to_dict` for every board."""
        return build_entries(self.table)

    def asking(
        self, *, ahead: int | SpanLike | None = None, until: SpanLike | Span | None = None, target: float | None = None
    ) -> "Fit":
        """Return the same posterior with answers for another horizon or target. Nothing is sampled again."""
        request = ForecastRequest.from_options(ahead, until, target).with_defaults(self.settings.request)
        return self if request == self.settings.request else Fit(self.table.with_request(request))

    def forecast(self, *, ahead: int | SpanLike | None = None, until: SpanLike | None = None) -> pd.DataFrame:
        """Return quantiles of the record on the way to a horizon, by default the fit's own.

        Each board's last row is at the horizon. `ahead` and `until` are as for `fit`.
        """
        return build_path_frame(self.asking(ahead=ahead, until=until).table)

    def rank_by_target(self) -> pd.DataFrame:
        """Return the boards that have a target, in the order in which they are expected to reach it.

        Boards that have reached it come first. Then come those that probably can, by their median date, and then the
        rest, by their chance. `date_0.05`, `date_0.5` and `date_0.95` assume that the target can be reached.
        """
        return rank_by_target(self.table)

    def to_datatree(
        self, *, log_likelihood: bool = False, prior: bool = False, posterior_predictive: bool = False
    ) -> "xarray.DataTree":
        """Return the draws, diagnostics and scores, in the groups that ArviZ expects.

        Args:
            log_likelihood: Add that group, for `arviz.loo` and `arviz.compare`. An observation is one of the latest
                records, given the record before it, and is the same for every model. The observations replace the
                rows in `observed_data`, which move to `constant_data`.
            prior: Add draws of the same sites as `posterior` from the prior.
            posterior_predictive: Add replicas of the observations' scores.
        """
        from attainable.records._datatrees import to_datatree

        return to_datatree(self.table, log_likelihood, prior, posterior_predictive)

    @cached_property
    def _indices_by_name(self) -> dict[str, int]:
        return dict(zip(self.table.names.tolist(), range(len(self)), strict=True))
