"""A proper scoring rule for questions with several outcomes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import permutations
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.typing import ArrayLike

from attainable._jax.float64 import is_traced, jit_float64
from attainable._util.errors import InputError
from attainable.scoring._core import logit_losses
from attainable.scoring._core.arrays import HostOrTraced, Scalar
from attainable.scoring._core.builtin_rules import named
from attainable.scoring._core.logit_losses import LossTable
from attainable.scoring._core.mesh import Mesh
from attainable.scoring._core.payouts import Terms, build_payout_table, compute_table_payout
from attainable.scoring._core.priors import UNIFORM, Prior
from attainable.scoring._core.rewards import map_blocks
from attainable.scoring._core.rule import MISREPORT_POINTS, CachingRule, Misreport, Rule, Values
from attainable.scoring._core.validation import (
    SUM_TOLERANCE,
    is_probability,
    to_float_array,
    validate_bounded,
    validate_budget,
    validate_distributions,
)
from attainable.scoring._multiclass.dirichlet import Dirichlet, dirichlet_prior, validate_outcome_count
from attainable.scoring._multiclass.formulas import (
    NAMED_FORMULAS,
    LogFormula,
    NamedFormula,
    QuadraticFormula,
    Rows,
    RowValues,
    TableFormula,
    TableLoss,
)
from attainable.scoring._multiclass.normalization import compute_pay, retabulate_formula
from attainable.scoring._multiclass.payout_range import bound_max_losses

if TYPE_CHECKING:
    import pandas as pd

_RANGE_GRID = np.linspace(0, 1, 2**14 + 1)
_MAX_UNROLLED_COLUMNS = 16
_NAMED_MAX_LOSSES = {"log": np.inf, "quadratic": 2.0, "spherical": 1.0}


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class MulticlassRule(CachingRule):
    """A rule for a fixed number of outcomes, from `Rule.for_outcomes` or `design(outcomes=K)`.

    It is normalised as a `Rule` is. In its methods, `forecast` has a last axis of probabilities that sum to 1, and
    `outcome` is the index of the outcome that happened, or weights with the shape of `forecast`, as for a tie.

    Attributes:
        formula: The convex function that defines it.
        scale: The reward for each unit of the formula's loss.
        prior: Over the true probabilities.
        name: For tables and plots.

    Example:
        >>> from attainable import scoring
        >>> rule = scoring.quadratic().for_outcomes(3)
        >>> round(float(rule.forecast_loss(outcome=0, forecast=[0.7, 0.2, 0.1])), 2)
        0.14
    """

    formula: NamedFormula | TableFormula
    scale: Float[HostOrTraced, ""]
    prior: Dirichlet
    name: str = field(metadata={"static": True})

    def __repr__(self) -> str:
        return f"MulticlassRule({self.name!r}{'' if is_traced(self) else f', prior {self.prior}'})"

    @property
    def outcome_count(self) -> int:
        return self.prior.outcome_count

    @property
    def form(self) -> str:
        """The classic rule that this is, or `table` for any other."""
        return next((form for form, known in NAMED_FORMULAS.items() if type(known) is type(self.formula)), "table")

    def reward(self, *, outcome: ArrayLike, forecast: ArrayLike) -> Values:
        """The reward of each forecast. Higher is better."""
        return self._transform_losses(self.scale * self._baseline_losses, -self.scale, outcome, forecast)

    def expected_reward(self, forecast: ArrayLike) -> Values:
        """R: the expected reward of an honest forecast."""
        return self.reward(outcome=forecast, forecast=forecast)

    def forecast_loss(self, *, outcome: ArrayLike, forecast: ArrayLike) -> Values:
        """The loss of each forecast: 0 for a correct forecast of 100%. Brier and log are in scikit-learn's units."""
        return self._transform_losses(np.zeros(self.outcome_count), self._loss_scale, outcome, forecast)

    def loss(self, *, logits: ArrayLike, labels: ArrayLike) -> Values:
        """`forecast_loss` of the softmax of `logits`, one value for each example as in Optax. It is stable in float32.

        Args:
            logits: With a last axis of classes.
            labels: Class indices, or weights with the shape of `logits`. In JAX arrays, other indices give NaN.
        """
        z, y = logit_losses.prepare_loss_arguments(logits, labels)
        if z.shape[-1:] != (self.outcome_count,) or y.shape not in (z.shape, z.shape[:-1]):
            logit_losses.raise_shape_error(z, y)
        if not isinstance(y, Array):
            self._validate_outcomes(y, z.ndim, "label")
        return _LOGIT_LOSS((self._get_loss_function(z.dtype), self._loss_scale), z, y)

    @property
    def max_loss(self) -> Values:
        """An upper bound on minus the lowest reward, which may be infinite. It is exact for the classic rules."""
        return self.scale * (self._max_losses - self._baseline_losses).max()

    @property
    def is_bounded(self) -> bool:
        """Whether every reward is finite, so that the rule can be scaled to a budget."""
        return bool(np.isfinite(self._max_losses).all())

    @property
    def payout_range(self) -> Values:
        """The width of the range of rewards, which `pay` maps to the range from 0 to the budget."""
        return self.scale * self._max_losses.max()

    def pay(self, *, outcome: ArrayLike, forecast: ArrayLike, budget: float) -> Values:
        """The reward, scaled to lie from 0 to `budget`, with each outcome's payouts shifted separately."""
        if not is_traced(self, budget):
            validate_budget(budget)
            validate_bounded(self.is_bounded, self.name)
        factor = budget / self._max_losses.max()
        return self._transform_losses(factor * self._max_losses, -factor, outcome, forecast).clip(0, budget)

    def payouts(self, forecasts: ArrayLike, *, budget: float | None = None) -> Float[HostOrTraced, "outcome forecast"]:
        """The rewards of each forecast for each outcome. With a budget, the results of `pay`."""
        xp = jnp if is_traced(forecasts) else np
        outcome, forecast = np.arange(self.outcome_count)[:, None], xp.atleast_2d(xp.asarray(forecasts))[None]
        if budget is None:
            return self.reward(outcome=outcome, forecast=forecast)
        return self.pay(outcome=outcome, forecast=forecast, budget=budget)

    def payout_table(self, forecasts: ArrayLike | None = None, *, budget: float | None = None) -> "pd.DataFrame":
        """`payouts` as a data frame, by default for forecasts that favour one outcome and split the rest evenly."""
        import pandas as pd

        forecasts = self.build_sample_forecasts(np.arange(101) / 100) if forecasts is None else np.atleast_2d(forecasts)
        numbers = range(1, self.outcome_count + 1)
        columns = [*(f"forecast_{number}" for number in numbers), *(f"if_{number}" for number in numbers)]
        return pd.DataFrame(np.c_[forecasts, self.payouts(forecasts, budget=budget).T], columns=columns)

    def build_sample_forecasts(self, probabilities: ArrayLike) -> Float[np.ndarray, "forecast outcome"]:
        """Forecasts that give one outcome each probability: only the first outcome, if the prior is symmetric."""
        count, x = self.outcome_count, np.asarray(probabilities, float)[:, None]
        outcomes = np.eye(count, dtype=bool)[: 1 if self.prior.is_symmetric else count]
        return np.concatenate([np.where(is_outcome, x, (1 - x) / (count - 1)) for is_outcome in outcomes])

    def find_cheapest_misreport(self, budget: float | None = None) -> Misreport:
        """The cheapest move of ten points between two outcomes, on a 5% grid with the other outcomes equally likely."""
        count = self.outcome_count
        source, target = (grid.ravel() for grid in np.mgrid[MISREPORT_POINTS:101:5, 0:101:5])
        is_valid = source + target <= 100 if count > 2 else source + target == 100
        source, target = source[is_valid, None], target[is_valid, None]
        pairs = np.array([(0, 1)] if self.prior.is_symmetric else list(permutations(range(count), 2)))
        is_source, is_target = np.eye(count, dtype=bool)[pairs.T][:, :, None]
        remainder = (100 - source - target) / max(count - 2, 1)
        points = np.where(is_source, source, np.where(is_target, target, remainder))
        moved = points + MISREPORT_POINTS * (is_target.astype(int) - is_source)
        beliefs, forecasts = points.reshape(-1, count) / 100, moved.reshape(-1, count) / 100
        compute_payout = self.reward if budget is None else partial(self.pay, budget=budget)
        costs = compute_payout(outcome=beliefs, forecast=beliefs) - compute_payout(outcome=beliefs, forecast=forecasts)
        best = np.nanargmin(costs)
        return Misreport(beliefs[best].tolist(), forecasts[best].tolist(), float(costs[best]))

    def under(self, prior: Dirichlet | None) -> "MulticlassRule":
        """The same rule, normalised under another prior for as many outcomes."""
        if prior is None or np.array_equal(prior, self.prior):
            return self
        if not isinstance(prior, Dirichlet) or prior.outcome_count != self.outcome_count:
            raise InputError(f"The rule {self.name!r} needs a Dirichlet prior for {self.outcome_count} outcomes.")
        return build_multiclass_rule(self.formula, prior, self.name)

    def to_binary(self) -> Rule:
        """The rule for yes-or-no questions, under the uniform prior: the separable part, summed over both outcomes."""
        if not isinstance(self.formula, TableFormula):
            return self._get_cached("binary", lambda: named(self.form))
        return self._get_cached("binary", lambda: self._pool_tables(is_mirrored=True))

    def for_outcomes(self, outcome_count: int) -> "MulticlassRule":
        """This rule, or for another number of outcomes, its separable part under the uniform Dirichlet prior."""
        if outcome_count == self.outcome_count:
            return self
        if not isinstance(self.formula, TableFormula):
            return self.to_binary().for_outcomes(outcome_count)
        return self._get_cached("pooled", lambda: self._pool_tables(is_mirrored=False)).for_outcomes(outcome_count)

    def _pool_tables(self, is_mirrored: bool) -> Rule:
        edges = np.unique(self.formula.meshes.edges)  # type: ignore[union-attr]
        mesh = Mesh(np.union1d(edges, -edges) if is_mirrored else edges)
        log_h = _sum_curvatures(self.formula, mesh, np.array([1, -1] if is_mirrored else [1]))
        return Rule(mesh, log_h, UNIFORM, self.name).normalize_under(UNIFORM)

    @property
    def _loss_scale(self) -> Values:
        return 1.0 if self.form in ("log", "quadratic") else self.scale

    @property
    def _baseline_losses(self) -> Float[HostOrTraced, " outcome"]:
        """The formula's loss on forecasting the prior's mean."""
        count = self.outcome_count
        return self._get_cached(
            "baseline", lambda: self._transform_losses(np.zeros(count), 1.0, np.arange(count), self.prior.mean[None])
        )

    @property
    def _max_losses(self) -> Float[HostOrTraced, " outcome"]:
        if not isinstance(self.formula, TableFormula):
            return np.full(self.outcome_count, _NAMED_MAX_LOSSES[self.form])
        return self._get_cached("max losses", lambda: _bound_losses(self._get_loss_function(np.float64), self.prior))

    def _get_loss_function(self, dtype: Any) -> NamedFormula | TableLoss:
        formula, max_log_slope = self.formula, logit_losses.get_max_log_slope(dtype)
        if not isinstance(formula, TableFormula):
            return formula

        def build_loss() -> TableLoss:
            means = self.prior.mean[: len(formula.log_h)]
            tables = logit_losses.tabulate_losses(formula.meshes, formula.log_h, means, max_log_slope)
            return TableLoss(LossTable(*tables), formula.coupling)

        return self._get_cached(max_log_slope, build_loss)

    def _build_payout_tables(self) -> list[Terms]:
        meshes, log_h = self.formula[:2]  # type: ignore[misc]
        marginals = self.prior.get_marginals(len(log_h))
        rows = zip(meshes.edges, log_h, zip(*marginals, strict=True), strict=True)
        return [build_payout_table(Mesh(edges), values, Prior(*marginal)) for edges, values, marginal in rows]

    def _transform_losses(self, offsets: Any, factor: Any, outcome: Any, forecast: Any) -> Values:
        """offsets[outcome] + factor × the formula's loss."""
        count = self.outcome_count
        outcome = outcome if is_traced(outcome) else to_float_array(outcome, "outcome")
        forecast = forecast if is_traced(forecast) else to_float_array(forecast, "forecast")
        weight_shape = (count,) if outcome.shape == forecast.shape else ()
        try:
            shape = np.broadcast_shapes(outcome.shape[: outcome.ndim - len(weight_shape)], forecast.shape[:-1])
        except ValueError:
            shape = None
        if shape is None or forecast.shape[-1:] != (count,):
            raise InputError(
                f"The outcomes have the shape {outcome.shape} and the forecasts {forecast.shape}. Give {count} "
                "probabilities in each forecast, and the index of an outcome for each."
            )
        outcomes, forecasts = (
            (jnp if is_traced(x) else np).broadcast_to(x, shape + tail).reshape(-1, *tail)
            for x, tail in ((outcome, weight_shape), (forecast, (count,)))
        )
        compute_values = partial(_compute_values, self._get_loss_function(np.float64), offsets, factor)
        if is_traced(self, factor, outcomes, forecasts):
            return compute_values(outcomes, forecasts).reshape(shape)

        def get_functions(is_large: bool) -> list[Callable[..., Any]]:
            if (
                is_large
                and not weight_shape
                and isinstance(self.formula, TableFormula)
                and self.formula.coupling is None
            ):
                tables = self._get_cached("payout tables", self._build_payout_tables)
                return [partial(_compute_separable_values, tables, offsets, factor)]
            return [compute_values]

        if (values := map_blocks(get_functions, outcomes, forecasts)) is None:
            validate_distributions(forecast, "forecast")
            self._validate_outcomes(outcome, forecast.ndim if weight_shape else -1, "outcome")
            raise InputError("A reward is ∞ − ∞: a tie meets a certain forecast. Give one outcome there.")
        return values.reshape(shape)[()]

    def _validate_outcomes(self, outcomes: Float[np.ndarray, "..."], weight_ndim: int, name: str) -> None:
        if outcomes.ndim == weight_ndim:
            validate_distributions(outcomes, name)
        elif len(invalid := np.flatnonzero(~np.isin(outcomes, np.arange(self.outcome_count)))):
            raise InputError(
                f"The {name} at position {invalid[0]} is {outcomes.flat[invalid[0]]:g}. "
                f"Give the index of an outcome, from 0 to {self.outcome_count - 1}."
            )


AnyRule = Rule | MulticlassRule


def build_multiclass_rule(formula: NamedFormula | TableFormula, prior: Dirichlet, name: str) -> MulticlassRule:
    """Normalise `formula` under `prior`."""
    formula = retabulate_formula(formula, prior) if isinstance(formula, TableFormula) else formula
    if not np.isfinite(pay := compute_pay(formula, prior)):
        raise InputError(
            f"The rule {name!r} cannot be normalised under the prior {prior}: a perfect forecaster would expect an "
            "infinite reward. Give larger concentrations, or a rule whose R″ grows more slowly towards 0."
        )
    return MulticlassRule(formula, np.float64(1 / pay), prior, name)


def extend_rule(rule: Rule, outcome_count: int) -> MulticlassRule:
    """As `Rule.for_outcomes`."""
    validate_outcome_count(outcome_count)
    table = TableFormula(Mesh(rule.mesh.edges[None]), rule.log_h[None])
    return build_multiclass_rule(NAMED_FORMULAS.get(rule.form, table), dirichlet_prior([1] * outcome_count), rule.name)


def _to_weights(outcomes: Float[Array, "row ..."], outcome_count: int) -> Rows:
    """One-hot rows for indices, with NaN for an invalid index."""
    if outcomes.ndim == 2:
        return outcomes
    is_outcome = outcomes[:, None] == jnp.arange(outcome_count, dtype=outcomes.dtype)[None]
    return jnp.where(_sum_columns(is_outcome * 1)[:, None] > 0, is_outcome.astype(outcomes.dtype), jnp.nan)


def _is_distribution(values: Rows) -> Array:
    return jnp.abs(_sum_columns(jnp.where(is_probability(values), values, jnp.nan)) - 1) <= SUM_TOLERANCE


def _sum_columns(values: Rows) -> RowValues:
    """On a CPU, XLA adds a few columns several times faster than it reduces a short axis."""
    if values.shape[1] > _MAX_UNROLLED_COLUMNS:
        return values.sum(axis=1)
    return reduce(jnp.add, (values[:, index] for index in range(values.shape[1])))


@jit_float64
def _compute_values(
    function: NamedFormula | TableLoss, offsets: Float[Array, " outcome"], factor: Scalar, outcomes: Array, p: Rows
) -> RowValues:
    weights = _to_weights(outcomes, p.shape[1])
    # Logarithms dominate the cost, so the two commonest rules take as few as they can.
    if isinstance(function, QuadraticFormula):
        losses = _sum_columns(weights * (1 - p) ** 2 + (1 - weights) * p**2)
    elif isinstance(function, LogFormula) and outcomes.ndim == 1:
        losses = -jnp.log(_sum_columns(weights * p))
    else:
        losses = function.compute_loss(jnp.log(p), weights)
    values = _sum_columns(weights * offsets[None]) + factor * losses
    return jnp.where(_is_distribution(p) & _is_distribution(weights), values, jnp.nan)


@jit_float64
def _compute_separable_values(
    tables: list[Terms], offsets: Float[Array, " outcome"], factor: Scalar, outcomes: RowValues, p: Rows
) -> RowValues:
    """As `_compute_values` for outcome indices, through the binary payout tables, which are faster on long arrays."""
    weights, width = _to_weights(outcomes, p.shape[1]), p.shape[1] // len(tables)
    values = (weights * offsets[None]).sum(axis=1)
    for index, table in enumerate(tables):
        is_outcome, x = (array[:, index * width : (index + 1) * width] for array in (weights == 1, p))
        ceilings = jnp.nan_to_num(table["extremes"].diagonal(), posinf=0)
        losses = jnp.where(is_outcome, ceilings[1], ceilings[0]) - compute_table_payout(table, is_outcome, x)
        values += factor * losses.sum(axis=1)
    return jnp.where(_is_distribution(p), values, jnp.nan)


def _compute_logit_loss(parameters: tuple[NamedFormula | TableLoss, Scalar], logits: Array, labels: Array) -> Array:
    (function, scale), count = parameters, logits.shape[-1]
    weights = _to_weights(labels.reshape(-1, *labels.shape[logits.ndim - 1 :]), count)
    return scale * function.compute_loss(_compute_log_softmax(logits.reshape(-1, count)), weights).reshape(
        logits.shape[:-1]
    )


_LOGIT_LOSS = logit_losses.compile_loss(_compute_logit_loss)


@jit_float64
def _bound_losses(loss: TableLoss, prior: Dirichlet) -> Float[Array, " outcome"]:
    """On each cell of a grid, L(x) − μx is at most L at the upper edge minus μ times the lower edge."""
    z = jnp.log(_RANGE_GRID[1:]) - jnp.log1p(-_RANGE_GRID[1:])
    negative = jax.vmap(lambda table: table.compute_loss(z, jnp.zeros_like(z)))(loss.tables)
    positive = jax.vmap(lambda table: table.compute_loss(jnp.array(-jnp.inf), jnp.ones(())))(loss.tables)
    x = jnp.broadcast_to(_RANGE_GRID[:-1], negative.shape)
    bounds = jnp.broadcast_to(bound_max_losses(positive, negative, x, prior.outcome_count), prior.outcome_count)
    bounds = bounds if loss.coupling is None else bounds + loss.coupling.compute_max_losses()
    return jnp.where((loss.tables.end_slopes != 0).any(), jnp.inf, bounds)


@jit_float64
def _sum_curvatures(formula: TableFormula, mesh: Mesh, signs: Float[Array, " sign"]) -> Float[Array, "panel node"]:
    z = signs[:, None, None] * mesh.z[None]
    log_h = jax.vmap(Mesh.interpolate_values, (0, 0, None))(formula.meshes, formula.log_h, z)
    return jax.nn.logsumexp(log_h, axis=(0, 1))


def _compute_log_softmax(logits: Float[Array, "row outcome"]) -> Float[Array, "row outcome"]:
    """Unlike `jax.nn.log_softmax`, it keeps the relative precision of a confident forecast's loss and gradient."""
    is_largest = jnp.arange(logits.shape[1])[None] == logits.argmax(axis=1, keepdims=True)
    shifted = jnp.where(is_largest, 0, logits - jnp.where(is_largest, logits, 0).sum(axis=1, keepdims=True))
    return shifted - jnp.log1p(jnp.where(is_largest, 0, jnp.exp(shifted)).sum(axis=1, keepdims=True))
