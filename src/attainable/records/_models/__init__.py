"""The built-in record models, and the base of users' own."""

from functools import cache, lru_cache
from os import PathLike

from attainable._util.errors import InputError, suggest_name
from attainable.records._models.base import RecordModel
from attainable.records._models.learning import Learning
from attainable.records._models.mixture import Mixture
from attainable.records._models.stationary import Stationary
from attainable.records._prior import BUILTIN_PRIORS, MixturePrior, Prior, load_builtin_prior

__all__ = [
    "DEFAULT_MODEL",
    "MODELS",
    "Learning",
    "Mixture",
    "PriorLike",
    "RecordModel",
    "Stationary",
    "accepts_prior",
    "choose_model",
    "load_prior",
]

MODELS = {model.name: model for model in (Mixture, Learning, Stationary)}
DEFAULT_MODEL = Mixture.name

PriorLike = Prior | str | PathLike[str] | None


def choose_model(model: str | RecordModel | None, prior: PriorLike) -> RecordModel:
    """Return the model of that name, or for None the one that `prior` is for."""
    if prior not in (None, "default") and model not in (None, Mixture.name, Learning.name):
        raise InputError("A learned prior is for the model 'mixture' or 'learning'. Leave out the prior or the model.")
    if (prior := load_prior(prior)) is not None:
        if model == Mixture.name and not accepts_prior(model, prior):
            raise InputError(
                "The prior is 'tuning' or has format version 1, so it is for the model 'learning', not 'mixture'. "
                "Leave out the prior or the model."
            )
        return _get_learned_model(Learning.name if model == Learning.name else DEFAULT_MODEL, prior)
    if model is None:
        return _get_builtin_model(DEFAULT_MODEL)
    if isinstance(model, RecordModel):
        return model
    if not isinstance(model, str):
        raise InputError(f"The model is a {type(model).__name__}. Give a name, or an instance of a RecordModel.")
    if model not in MODELS:
        raise InputError(f"There is no model {model!r}. {suggest_name(model, MODELS)}")
    return _get_builtin_model(model)


def load_prior(prior: PriorLike) -> Prior | None:
    """Return the prior that a name or a path refers to, or None for each model's default."""
    if prior is None or prior == "default":
        return None
    if isinstance(prior, Prior):
        return prior
    return load_builtin_prior(prior) if prior in BUILTIN_PRIORS else Prior.load(prior)


def accepts_prior(model: object, prior: Prior) -> bool:
    return model == Learning.name or (model == Mixture.name and isinstance(prior, MixturePrior))


@cache
def _get_builtin_model(name: str) -> RecordModel:
    """One instance for each name, since compiled forecasts are cached by instance."""
    return MODELS[name]()  # type: ignore[abstract]


@lru_cache(maxsize=8)
def _get_learned_model(name: str, prior: Prior) -> RecordModel:
    return Mixture(prior) if name == Mixture.name and isinstance(prior, MixturePrior) else Learning(prior)
