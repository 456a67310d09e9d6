"""What, beside the boards, determines a fit's results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from attainable._mcmc.config import DEFAULT_DRAW_COUNT, MIN_DRAW_COUNT
from attainable._util.errors import InputError, validate_seed
from attainable.records._forecast.requests import ForecastRequest
from attainable.records._models import PriorLike, RecordModel, accepts_prior, choose_model, load_prior

MAX_DRAW_COUNT = 10_000  # for each chain

ModelLike = str | RecordModel


@dataclass(frozen=True)
class Settings:
    """Everything that a fit's results depend on, other than the boards.

    Attributes:
        draw_count: For each chain.
        exclude_penalties: False only for a fit of format version 1, whose spreads include failure penalties.
    """

    model: RecordModel
    seed: int
    request: ForecastRequest
    draw_count: int = DEFAULT_DRAW_COUNT
    exclude_penalties: bool = True

    @classmethod
    def from_options(
        cls,
        model: str | RecordModel | None = None,
        prior: PriorLike = None,
        seed: int = 0,
        draws: int = DEFAULT_DRAW_COUNT,
        **request: Any,
    ) -> "Settings":
        """Validate the options of `fit`. `request` holds `ahead`, `until` and `target`."""
        if not (isinstance(draws, Integral) and MIN_DRAW_COUNT <= draws <= MAX_DRAW_COUNT):
            raise InputError(
                f"draws is {draws!r}. Give a whole number for each chain, from {MIN_DRAW_COUNT} to {MAX_DRAW_COUNT:,}."
            )
        return cls(choose_model(model, prior), validate_seed(seed), ForecastRequest.from_options(**request), int(draws))


def build_comparison(
    models: Sequence[ModelLike] | Mapping[str, ModelLike], prior: PriorLike = None, **options: Any
) -> dict[str, Settings]:
    """Return the settings of each model by name. `prior` goes to the built-in models that accept it."""
    if not isinstance(models, Mapping):
        names = [model if isinstance(model, str) else type(model).__name__ for model in models]
        if len(set(names)) < len(names):
            raise InputError(f"The models {names} repeat a name. Give each once, or give a dict of them by name.")
        models = dict(zip(names, models, strict=True))
    if not models:
        raise InputError("The list of models is empty. Give one model or more.")
    prior = load_prior(prior)
    receivers = [name for name, model in models.items() if prior is not None and accepts_prior(model, prior)]
    # If no model accepts the prior, all get it, so that the error says why.
    return {
        name: Settings.from_options(model, prior if name in receivers or not receivers else None, **options)
        for name, model in models.items()
    }
