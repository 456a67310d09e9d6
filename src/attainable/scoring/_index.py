"""The incentivization index: how precise a rule makes an expert who pays for each observation."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.typing import ArrayLike

from attainable._jax.float64 import is_traced, jit_float64
from attainable.scoring._core import index_results
from attainable.scoring._core.arrays import HostOrTraced, MeshValues
from attainable.scoring._core.builtin_rules import resolve_rule
from attainable.scoring._core.index_results import Comparison, IndexResult
from attainable.scoring._core.integrals import Integrals
from attainable.scoring._core.mesh import Mesh
from attainable.scoring._core.priors import UNIFORM, Prior
from attainable.scoring._core.rule import Values
from attainable.scoring._core.validation import to_float_array, validate_powers
from attainable.scoring._multiclass import index as multiclass_index
from attainable.scoring._multiclass.dirichlet import AnyPrior, Dirichlet, resolve_prior
from attainable.scoring._multiclass.rule import AnyRule, MulticlassRule

DEFAULT_RULES = ("hs", "log", "quadratic", "spherical", *(f"optimal:{2**n}" for n in range(10)), "optimal:inf")
DEFAULT_POWERS = tuple(2.0**n for n in range(10))
DEFAULT_MULTICLASS_RULES, DEFAULT_MULTICLASS_POWERS = DEFAULT_RULES[:4], DEFAULT_POWERS[:5]
_PADDED_POWER_COUNT = 16


def index(
    rule: AnyRule | str, power: ArrayLike = 1.0, prior: AnyPrior | None = None, *, outcomes: int | None = None
) -> Values:
    """The incentivization index Ind^ℓ of a rule. Lower is better.

    As the cost of evidence tends to 0, a forecaster's mean of |error|^ℓ becomes proportional to it.

    Args:
        rule: A rule, or a name such as `log`.
        power: ℓ, or an array of them. Past ℓ = 600 the index underflows: use `log_index`.
        prior: Over the true probability; by default the rule's own. The rule is normalised under it.
        outcomes: How many outcomes a question has. A binary rule is extended by `Rule.for_outcomes`.

    Example:
        >>> round(float(index("log")), 3), round(float(index("log", outcomes=3)), 3)
        (0.26, 0.298)
    """
    return _select_index(_compute_log_errors(resolve_case(rule, prior, outcomes), power))[0]


def log_index(
    rule: AnyRule | str, power: ArrayLike = 1.0, prior: AnyPrior | None = None, *, outcomes: int | None = None
) -> Values:
    """The logarithm of `index`."""
    return _select_index(_compute_log_errors(resolve_case(rule, prior, outcomes), power))[1]


def compare(
    rules: Sequence[AnyRule | str] | Mapping[str, AnyRule | str] | None = None,
    powers: Sequence[float] | None = None,
    prior: AnyPrior | None = None,
    *,
    outcomes: int | None = None,
) -> Comparison:
    """Each rule's ratio to the optimum at each power.

    For more than two outcomes the optimum is unknown, so ratios are to the best of `rules`, if there are several.

    Args:
        rules: Rules or names; by default the classic rules and a range of optima. A mapping gives them labels.
        powers: Values of ℓ; by default 1, 2, 4, … 512, or up to 16 for more than two outcomes.
        prior: The prior for all of them: by default that of the first rule object, or else the uniform.
        outcomes: As for `index`.

    Example:
        >>> compare(["log", "brier"], [1, 16])
        rule     ℓ=1   ℓ=16
        log    0.970  0.982
        brier  0.905  0.999
    """
    candidates = list(rules.values() if isinstance(rules, Mapping) else rules or ())
    rule_priors = [rule.prior for rule in candidates if isinstance(rule, AnyRule)]
    prior = _select_prior(prior, outcomes, rule_priors) or UNIFORM
    is_multiclass = isinstance(prior, Dirichlet)
    if rules is None:
        rules = candidates = list(DEFAULT_MULTICLASS_RULES if is_multiclass else DEFAULT_RULES)
    if powers is None:
        powers = DEFAULT_MULTICLASS_POWERS if is_multiclass else DEFAULT_POWERS
    names, powers = tuple(rule if isinstance(rule, str) else rule.name for rule in rules), tuple(map(float, powers))
    log_errors = np.array([_compute_log_errors(resolve_rule(rule, prior), powers) for rule in candidates])
    if is_multiclass and len(names) > 1:
        log_errors[..., 1] = log_errors[..., 0].min(axis=0)
    results = tuple(
        IndexResult.from_log_errors(name, power, row[0], row)
        for name, rows in zip(names, log_errors, strict=True)
        for power, row in zip(powers, rows, strict=True)
    )
    return Comparison(names, powers, results, prior)


def resolve_case(rule: AnyRule | str, prior: AnyPrior | None, outcomes: int | None) -> AnyRule:
    """The rule for `outcomes` outcomes, normalised under `prior`."""
    if prior is None and outcomes is None:
        return resolve_rule(rule)
    return resolve_rule(rule, _select_prior(prior, outcomes, [rule.prior] if isinstance(rule, AnyRule) else []))


def _select_prior(prior: AnyPrior | None, outcomes: int | None, rule_priors: list[AnyPrior]) -> AnyPrior | None:
    """`prior`, or else the first of `rule_priors` that is for `outcomes` outcomes."""
    matching = (
        candidate
        for candidate in rule_priors
        if outcomes in (None, candidate.outcome_count if isinstance(candidate, Dirichlet) else 2)
    )
    return resolve_prior(prior or next(matching, None), outcomes)


def _select_index(log_errors: Float[HostOrTraced, "... 4"]) -> tuple[Values, Values]:
    if is_traced(log_errors):
        return _select_traced_index(log_errors)
    with np.errstate(over="ignore"):
        return np.exp(log_errors[..., 0]), log_errors[..., 0][()]


@jit_float64
def _select_traced_index(log_errors: Float[Array, "... 4"]) -> tuple[Array, Array]:
    return jnp.exp(log_errors[..., 0]), log_errors[..., 0]


def _compute_log_errors(rule: AnyRule, power: Any) -> Float[HostOrTraced, "... 4"]:
    if not is_traced(power):
        validate_powers(power := to_float_array(power, "power"))
    if isinstance(rule, MulticlassRule):
        return multiclass_index.compute_log_errors(rule, power)
    compute_rows = partial(_compute_binary_log_errors, rule.mesh, rule.log_h, rule.prior)
    if is_traced(power, rule) or not 0 < power.size <= _PADDED_POWER_COUNT:
        return compute_rows(power)
    # Padding lets one compiled shape serve any small number of powers.
    return compute_rows(np.resize(power, _PADDED_POWER_COUNT))[: power.size].reshape(*power.shape, -1)


@jit_float64
def _compute_binary_log_errors(
    mesh: Mesh, log_h: MeshValues, prior: Prior, powers: Float[Array, "*shape"]
) -> Float[Array, "*shape 4"]:
    compute_row = partial(index_results.compute_log_errors, Integrals.from_prior(prior, mesh), log_h)
    return jnp.vectorize(compute_row, signature="()->(n)")(powers)
