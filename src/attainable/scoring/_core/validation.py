"""Checks of the arguments that several functions share."""

from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from attainable._util.errors import InputError

MIN_POWER, MAX_POWER = 0.01, 4096
SUM_TOLERANCE = 1e-6


def to_float_array(values: ArrayLike, name: str) -> Float[np.ndarray, "..."]:
    try:
        return np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot read the {name}: {error}. Give numbers.") from error


def is_probability(values: Any) -> Any:
    return (values >= 0) & (values <= 1)


def validate_probabilities(values: Float[np.ndarray, "..."], name: str) -> None:
    if len(invalid := np.flatnonzero(~is_probability(values))):
        location = f" at position {invalid[0]}" if np.ndim(values) else ""
        raise InputError(
            f"The {name}{location} is {np.ravel(values)[invalid[0]]:g}. Give values from 0 to 1: divide percentages "
            "by 100, and leave out missing ones."
        )


def validate_distributions(values: Float[np.ndarray, "... outcome"], name: str) -> None:
    validate_probabilities(values, name)
    sums = np.ravel(values.sum(axis=-1))
    if len(invalid := np.flatnonzero(np.abs(sums - 1) > SUM_TOLERANCE)):
        raise InputError(f"The {name} in row {invalid[0]} sums to {sums[invalid[0]]:.9g}. Divide each row by its sum.")


def validate_budget(budget: float) -> None:
    if not 0 < budget < np.inf:
        raise InputError(f"The budget is {budget:g}. Give a positive amount.")


def validate_powers(powers: ArrayLike) -> None:
    values = np.ravel(to_float_array(powers, "power"))
    if len(invalid := values[~((values >= MIN_POWER) & (values <= MAX_POWER))]):
        hint = " The best rule in the limit is optimal:inf." if invalid[0] > MAX_POWER else ""
        raise InputError(f"The power ℓ is {invalid[0]:g}. Give one from {MIN_POWER} to {MAX_POWER}.{hint}")


def validate_bounded(is_bounded: bool, rule_name: str) -> None:
    if not is_bounded:
        raise InputError(
            f"The rule {rule_name!r} has no limit on its payouts, so no scale fits it to a budget. "
            "Use the quadratic rule, or design one with --budget or --max-loss."
        )
