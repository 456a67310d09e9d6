"""Designing rules: one, a sweep over powers, priors and families, or the one with the best worst case."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
import optax
from jaxtyping import Float

from attainable._util.errors import InputError, validate_seed
from attainable.scoring._core.priors import UNIFORM, Prior, stack_priors
from attainable.scoring._core.validation import to_float_array, validate_budget, validate_powers
from attainable.scoring._expert.expert import validate_expert_case
from attainable.scoring._multiclass.dirichlet import AnyPrior, resolve_prior
from attainable.scoring._multiclass.index import validate_multiclass_case
from attainable.scoring._search import batches
from attainable.scoring._search.batches import Batch, Cases, FamilySearch
from attainable.scoring._search.binary import compute_min_feasible_losses
from attainable.scoring._search.config import RuleFunction, SolverConfig
from attainable.scoring._search.descent import DEFAULT_STEPS
from attainable.scoring._search.designs import Design, Sweep, SweepColumns
from attainable.scoring._search.limits import DEFAULT_MIN_CURVATURE, MAX_MIN_CURVATURE, Limits
from attainable.scoring._search.status import SearchStatus
from attainable.scoring.families import Family, parse_family

MAX_SEARCHES = 100_000
MAX_SERIAL_CASES = 64
"""In a worst case, at a finite cost, or with several outcomes."""
MAX_FINITE_COST_POWER = 16
_FEASIBILITY_MARGIN = 1e-5


@dataclass(frozen=True)
class SearchOptions:
    """The keyword options of `design`, `sweep`, `design_robust` and `sweep_robust`.

    Attributes:
        outcomes: How many outcomes a question has. By default 2, or as many as a Dirichlet prior has.
        budget: Compare rules that pay from 0 to this, not rules with the same expected pay.
        max_loss: The most that one forecast may lose, where a perfect forecaster expects to gain 1.
        min_curvature: The floor on R″, as a fraction of that of Brier's rule within the same limits. 0 removes it.
        cost: Minimise the greedy expert's exact error at this cost of a flip, in the budget's units if there is one.
        objective: A JAX function of a rule, to minimise in place of the index.
        constraints: JAX functions of a rule, whose values must not be positive. Like `objective`, each also gets ℓ
            if it has a parameter called `power`.
        optimiser: Any Optax optimiser. By default Rprop for the free family, damped Newton for a family of up to
            100 parameters, and L-BFGS for a larger one, for a finite cost and for several outcomes.
        steps: The most that one run of the optimiser may take.
        restarts: The number of starts within a family; the first is the family's own. By default `Family.restarts`.
        seed: For the other starts.
    """

    outcomes: int | None = None
    budget: float | None = None
    max_loss: float | None = None
    min_curvature: float = DEFAULT_MIN_CURVATURE
    cost: float | None = None
    objective: RuleFunction | None = None
    constraints: Sequence[RuleFunction] = ()
    optimiser: optax.GradientTransformation | None = None
    steps: int = DEFAULT_STEPS
    restarts: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.optimiser is not None and not hasattr(self.optimiser, "update"):
            raise InputError(f"{self.optimiser!r} is not an Optax optimiser. Pass one such as optax.adam(0.01).")
        validate_seed(self.seed)
        for name, value, limit in (("steps", self.steps, 10**7), ("restarts", self.restarts, 1024)):
            if value is not None and not (isinstance(value, Integral) and 1 <= value <= limit):
                raise InputError(f"The number of {name} is {value}. Give a whole number from 1 to {limit}.")
        if self.budget is not None:
            validate_budget(self.budget)
        if not 0 <= self.min_curvature <= MAX_MIN_CURVATURE:
            raise InputError(f"The min curvature is {self.min_curvature:g}. Give one from 0 to {MAX_MIN_CURVATURE}.")
        if not isinstance(self.constraints, Sequence) or not all(map(callable, self.constraints)):
            raise InputError(f"The constraints are {self.constraints!r}. Give a list of functions of a rule.")
        if self.objective is not None and not callable(self.objective):
            raise InputError(f"The objective is {self.objective!r}. Give a function of a rule.")
        if self.objective is not None and self.cost is not None:
            raise InputError("A cost makes the exact expert's error the objective. Give a cost or an objective.")


def design(power: float = 1.0, *, family: Family | str = "free", prior: AnyPrior = UNIFORM, **options: Any) -> Design:
    """Search for the rule with the least Ind^ℓ.

    Args:
        power: ℓ, the power of the expert's error that matters.
        family: A `Family`, or the name of a built-in one. `free` is all binary rules, or for several outcomes all
            separable ones. `convex` adds rules that are not separable.
        prior: Over the true probability.
        **options: The fields of `SearchOptions`, such as `budget`, `max_loss`, `cost` and `outcomes`.

    Example:
        >>> round(design(power=1, max_loss=10).index, 6)
        0.273849
    """
    return sweep([power], families=[family], priors=[prior], **options)[0]


def sweep(
    powers: Sequence[float],
    *,
    families: Sequence[Family | str] = ("free",),
    priors: Sequence[AnyPrior] = (UNIFORM,),
    **options: Any,
) -> Sweep:
    """`design` for every prior and power, in one compiled call for each family, with the families ranked.

    Example:
        >>> sweep([1], families=["beta", "free"]).columns.family.tolist()
        ['free', 'beta']
    """
    settings = SearchOptions(**options)
    cases = _build_cases(powers, priors, settings, is_worst_case=False)
    search_family = batches.search_binary if isinstance(cases.priors[0], Prior) else batches.search_multiclass
    return _run_searches(search_family, families, cases, settings)


def design_robust(
    powers: Sequence[float], *, family: Family | str = "free", priors: Sequence[AnyPrior] = (UNIFORM,), **options: Any
) -> Design:
    """Search for the binary rule that maximises its lowest `ratio` over every power and prior given.

    The rule is normalised and constrained under the first prior. The result describes its worst case.
    The arguments are those of `sweep`.

    Example:
        >>> round(design_robust([1, 16]).ratio, 2)
        0.98
    """
    return sweep_robust(powers, families=[family], priors=priors, **options)[0]


def sweep_robust(
    powers: Sequence[float],
    *,
    families: Sequence[Family | str] = ("free",),
    priors: Sequence[AnyPrior] = (UNIFORM,),
    **options: Any,
) -> Sweep:
    """`design_robust` in each family, with the families ranked."""
    settings = SearchOptions(**options)
    cases = _build_cases(powers, priors, settings, is_worst_case=True)
    return _run_searches(batches.search_worst_case, families, cases, settings)


def _build_cases(powers: Sequence[float], priors: Sequence[Any], options: SearchOptions, is_worst_case: bool) -> Cases:
    values = np.ravel(to_float_array(powers, "power"))
    priors = [resolve_prior(UNIFORM if prior is None else prior, options.outcomes) for prior in priors]
    is_binary = all(isinstance(prior, Prior) for prior in priors)
    limit = MAX_SEARCHES if is_binary and options.cost is None and not is_worst_case else MAX_SERIAL_CASES
    if not 0 < (count := len(values) * len(priors)) <= limit:
        raise InputError(f"There are {count} pairs of a power and a prior to search for. Give from 1 to {limit}.")
    validate_powers(values)
    if is_worst_case and (not is_binary or options.cost is not None or options.objective is not None):
        raise InputError("A worst case is over the indices of binary rules. It takes no cost, objective or outcomes.")
    max_loss = None if options.max_loss == np.inf else options.max_loss
    if options.cost is not None:
        for prior in priors:
            validate_expert_case(options.cost, prior)
        if values.max() > MAX_FINITE_COST_POWER:
            raise InputError(f"The power ℓ is {values.max():g}. With a cost, give at most {MAX_FINITE_COST_POWER}.")
    if not is_binary:
        _validate_multiclass_cases(priors, values, max_loss)
    elif max_loss is not None:
        _validate_max_loss(max_loss, priors[:1] if is_worst_case else priors)
    limits = Limits(options.budget, max_loss, options.min_curvature)  # type: ignore[arg-type]
    return Cases(
        priors, np.repeat(np.arange(len(priors)), len(values)), np.tile(values, len(priors)), limits, options.cost
    )


def _validate_multiclass_cases(
    priors: Sequence[Any], powers: Float[np.ndarray, " power"], max_loss: float | None
) -> None:
    for prior in priors:
        if isinstance(prior, Prior):
            raise InputError(f"The prior {prior} is for two outcomes and another is not. Search for each separately.")
        validate_multiclass_case(prior.outcome_count, powers)
    if max_loss is not None and not max_loss > 0:
        raise InputError(f"The max loss is {max_loss:g}. Give a positive one.")


def _validate_max_loss(max_loss: float, priors: Sequence[Prior]) -> None:
    min_losses = compute_min_feasible_losses(stack_priors(priors))
    if not max_loss > (min_loss := min_losses.max()) * (1 + _FEASIBILITY_MARGIN):
        raise InputError(
            f"No rule has a max loss of {max_loss:g} under the prior {priors[min_losses.argmax()]}. The nearest "
            f"possible is just above {min_loss:.6g}, where a rule stops rewarding precision: give "
            f"{min_loss * 1.001:.5g} or more."
        )


def _resolve_family(family: Family | str, cases: Cases, options: SearchOptions) -> FamilySearch:
    is_binary, is_bounded = isinstance(cases.priors[0], Prior), cases.limits.is_bounded
    if isinstance(family, Family):
        family.rule(family.start, cases.priors[0] if is_binary else UNIFORM)  # says where an invalid start fails
        name, resolved = family.name, family
    elif not isinstance(family, str):
        raise InputError(f"{family!r} is not a family. Give a name, or make one with custom_family(function, start).")
    elif family.lower() in ("free", "convex"):
        name, resolved = family.lower(), None
        if name == "convex" and not is_binary and is_bounded:
            raise InputError("The convex family takes no budget or max loss. Use the free family, which is separable.")
    else:
        resolved = parse_family(family, bounded=is_bounded)
        name = resolved.name
    config = SolverConfig(resolved, options.optimiser, options.steps, options.objective, tuple(options.constraints))
    return FamilySearch(name, config, options.restarts, options.seed)


def _run_searches(
    search_family: Callable[[FamilySearch, Cases], Batch],
    families: Sequence[Family | str],
    cases: Cases,
    options: SearchOptions,
) -> Sweep:
    """Search each family, and rank them within each case: by objective, with the infeasible last."""
    if isinstance(families, str) or not families:
        raise InputError(f"The families are {families!r}. Give a list of one or more, such as ['free'].")
    searches = [_resolve_family(family, cases, options) for family in families]
    names = [search.name for search in searches]
    for index, (family, name) in enumerate(zip(families, names, strict=True)):
        if names.count(name) > 1:  # as for polynomial:4 and polynomial:8
            distinct_name = family.lower() if isinstance(family, str) else f"{name} ({index + 1})"
            searches[index] = replace(searches[index], name=distinct_name)
    results = [search_family(search, cases) for search in searches]
    columns = SweepColumns(
        *(np.stack(parts, axis=1) for parts in zip(*(batch.columns for batch in results), strict=True))
    )
    if len(failed := np.flatnonzero(~columns.feasible.any(axis=1))):
        nearest = failed[0], columns.max_loss[failed[0]].argmin()
        detail = f" The nearest that it found has a max loss of {columns.max_loss[nearest]:.6g}."
        raise InputError(
            f"The search found no {columns.family[nearest]} rule for ℓ = {columns.power[nearest]:g}."
            f"{detail * (cases.limits.max_loss is not None)} {SearchStatus.INFEASIBLE.reason}"
        )
    objectives = np.stack([batch.result.objective for batch in results], axis=1)
    if not isinstance(cases.priors[0], Prior) and len(results) > 1:  # no optimum is known: use the best family
        log_errors = np.stack([batch.result.log_errors[:, 0] for batch in results], axis=1)
        best = np.where(columns.feasible, log_errors, np.inf).min(axis=1, keepdims=True)
        columns = columns._replace(ratio=np.exp((best - log_errors) / columns.power))
    ranks = np.lexsort((objectives, ~columns.feasible), axis=1)

    @cache
    def build_design(index: int) -> Design:
        row, rank = divmod(index, len(results))
        return results[ranks[row, rank]].build_design(row)

    ranked = SweepColumns(*(np.take_along_axis(column, ranks, axis=1).ravel() for column in columns))
    return Sweep(ranked, cases.priors, len(results), build_design)
