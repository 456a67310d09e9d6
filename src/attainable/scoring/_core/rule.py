"""A proper scoring rule for yes-or-no questions."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.typing import ArrayLike

from attainable._jax.float64 import is_traced, jit_float64
from attainable._util.errors import InputError
from attainable.scoring._core import logit_losses
from attainable.scoring._core.arrays import HostOrTraced, MeshValues, Scalar
from attainable.scoring._core.integrals import Integrals
from attainable.scoring._core.logit_losses import LossTable
from attainable.scoring._core.mesh import Mesh
from attainable.scoring._core.payouts import Terms, compute_curvature
from attainable.scoring._core.priors import Prior, build_mesh, validate_prior
from attainable.scoring._core.rewards import REWARD_FUNCTIONS, Form
from attainable.scoring._core.validation import (
    to_float_array,
    validate_bounded,
    validate_budget,
    validate_probabilities,
)

if TYPE_CHECKING:
    import pandas as pd

    from attainable.scoring._multiclass.rule import MulticlassRule

Values = Float[HostOrTraced, "..."]

MISREPORT_POINTS = 10
_CONVENTIONAL_CURVATURE = {"quadratic": 2, "log": 4}
"""R″(½) of the squared error and of the log loss."""


class Misreport(NamedTuple):
    """A forecast ten points from the forecaster's belief, and the payout that it forgoes in expectation."""

    belief: Any
    forecast: Any
    cost: float

    def to_dict(self) -> dict[str, Any]:
        return {"belief": self.belief, "forecast": self.forecast, "cost": self.cost}


class CachingRule:
    """Keeps the tables that a rule derives from its fields."""

    @cached_property
    def _cache(self) -> dict[Any, Any]:
        return {}

    def _get_cached(self, key: Hashable, build: Callable[[], Any]) -> Any:
        """A traced rule caches nothing, since a tracer must not outlive its trace."""
        if is_traced(self):
            return build()
        if key not in self._cache:
            self._cache[key] = build()
        return self._cache[key]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Rule(CachingRule):
    """A binary rule, stored as a table of log R″, so that it is proper whatever the numbers in it.

    It is normalised under its prior: forecasting the prior's mean earns 0 either way, and a forecaster who knows the
    true probability expects 1. It is a pytree, and its methods work under `jit`, `grad` and `vmap`.

    Attributes:
        mesh: Where log R″ is tabulated.
        log_h: log R″ at the mesh's nodes.
        prior: Over the true probability.
        name: For tables and plots.
        form: The classic rule that this is, or `table` for any other.
        zero_per_outcome: Whether `pay` starts each outcome's payout from its own zero, as a rule designed for a budget
            does. Otherwise one shift applies to both outcomes.
    """

    mesh: Mesh
    log_h: Float[HostOrTraced, "panel node"]
    prior: Prior
    name: str = field(metadata={"static": True})
    form: Form = field(default="table", metadata={"static": True})
    zero_per_outcome: bool = field(default=False, metadata={"static": True})

    def __repr__(self) -> str:
        if is_traced(self) or np.ndim(self.log_h) != 2:
            return f"Rule({self.name!r})"
        return f"Rule({self.name!r}, prior {self.prior}, max loss {self.max_loss:.6g})"

    def reward(self, *, outcome: ArrayLike, forecast: ArrayLike) -> Values:
        """The reward of `forecast`, the probability given to the event. Higher is better.

        Args:
            outcome: 1 if the event happened and 0 if not. A value between earns that fraction of each payout.
            forecast: From 0 to 1, and never clipped. Under a JAX transformation, other values give NaN.

        Example:
            >>> from attainable import scoring
            >>> round(float(scoring.quadratic().reward(outcome=1, forecast=0.7)), 2)
            1.92
        """
        return REWARD_FUNCTIONS[self.form](self._get_cached("terms", self._build_terms), outcome, forecast)

    def expected_reward(self, forecast: ArrayLike) -> Values:
        """R: the expected reward of an honest forecast."""
        return self.reward(outcome=forecast, forecast=forecast)

    def curvature(self, forecast: ArrayLike) -> Values:
        """R″, the second derivative of the expected reward. Where it is higher, an inaccurate forecast loses more."""
        if not is_traced(forecast):
            validate_probabilities(forecast := to_float_array(forecast, "forecast"), "forecast")
        return compute_curvature(self.mesh, self.log_h, forecast)

    def forecast_loss(self, *, outcome: ArrayLike, forecast: ArrayLike) -> Values:
        """The loss of each forecast: 0 for a correct forecast of 100%, and higher for worse ones.

        For the Brier and log rules it equals scikit-learn's Brier score and log loss. If a correct forecast of 100% has
        an infinite reward, the loss is the negated reward.
        """
        rewards, extremes = self.reward(outcome=outcome, forecast=forecast), self._extremes
        xp = jnp if is_traced(rewards) else np
        ceilings = xp.nan_to_num(extremes.diagonal(), posinf=0)
        return self._loss_scale * (ceilings[0] + xp.asarray(outcome, float) * (ceilings[1] - ceilings[0]) - rewards)

    def loss(self, *, logits: ArrayLike, labels: ArrayLike) -> Values:
        """`forecast_loss` from logits, one value for each example as in Optax. It is stable in float32.

        Args:
            logits: With the shape of `labels` for two classes, or with a last axis of classes for `for_outcomes`.
            labels: From 0 to 1 for two classes, or else class indices. In JAX arrays, other indices give NaN.

        Example:
            >>> from attainable import scoring
            >>> scoring.log().loss(logits=[0.0, 17.0], labels=[1, 0]).round(4).tolist()
            [0.6931, 17.0]
        """
        z, y = logit_losses.prepare_loss_arguments(logits, labels)
        if z.ndim == y.ndim + 1 and z.shape[:-1] == y.shape and z.shape[-1] > 1:
            return self.for_outcomes(z.shape[-1]).loss(logits=z, labels=y)
        if z.shape != y.shape:
            logit_losses.raise_shape_error(z, y)
        if not isinstance(y, Array):
            validate_probabilities(y, "label")
        if self.form in _CONVENTIONAL_CURVATURE:
            return logit_losses.BINARY_LOSSES[self.form](None, z, y)
        max_log_slope = logit_losses.get_max_log_slope(z.dtype)
        table = self._get_cached(max_log_slope, lambda: self._build_loss_table(max_log_slope))
        return logit_losses.BINARY_LOSSES["table"](table, z, y)

    @property
    def max_loss(self) -> Values:
        """Minus the lowest reward that the rule can pay, which may be infinite."""
        return -self._extremes.min()

    @property
    def is_bounded(self) -> bool:
        """Whether every reward is finite, so that the rule can be scaled to a budget."""
        return bool(np.isfinite(self._extremes).all())

    @property
    def payout_range(self) -> Values:
        """The width of the range of rewards, which `pay` maps to the range from 0 to the budget."""
        extremes = self._extremes
        axis = 1 if self.zero_per_outcome else None
        return (extremes.max(axis=axis) - extremes.min(axis=axis)).max()

    def pay(self, *, outcome: ArrayLike, forecast: ArrayLike, budget: float) -> Values:
        """The reward, shifted and scaled to lie from 0 to `budget`, which keeps the rule proper."""
        extremes = self._extremes
        if not is_traced(extremes, budget):
            validate_budget(budget)
            validate_bounded(self.is_bounded, self.name)
        rewards = self.reward(outcome=outcome, forecast=forecast)
        if self.zero_per_outcome:
            lows, xp = extremes.min(axis=1), jnp if is_traced(rewards) else np
            low = lows[0] + xp.asarray(outcome, float) * (lows[1] - lows[0])
        else:
            low = extremes.min()
        return budget * ((rewards - low) / self.payout_range).clip(0, 1)  # only rounding error can lie outside

    def payouts(self, forecasts: ArrayLike, *, budget: float | None = None) -> Float[HostOrTraced, "2 forecast"]:
        """The rewards of each forecast for the outcomes 0 and 1. With a budget, the results of `pay`."""
        outcome, forecast = np.array([[0.0], [1.0]]), (jnp if is_traced(forecasts) else np).ravel(forecasts)
        if budget is None:
            return self.reward(outcome=outcome, forecast=forecast)
        return self.pay(outcome=outcome, forecast=forecast, budget=budget)

    def payout_table(self, forecasts: ArrayLike | None = None, *, budget: float | None = None) -> "pd.DataFrame":
        """`payouts` as a data frame, by default for every whole percentage."""
        import pandas as pd

        forecasts = np.arange(101) / 100 if forecasts is None else np.ravel(forecasts)
        if_no, if_yes = self.payouts(forecasts, budget=budget)
        return pd.DataFrame({"forecast": forecasts, "if_yes": if_yes, "if_no": if_no})

    def compute_misreport_costs(self, budget: float | None = None) -> Float[np.ndarray, "2 101"]:
        """For each whole percentage, the expected cost of saying ten points less, and ten more. NaN past 0 or 100%."""
        beliefs = np.arange(101) / 100
        payouts, weights = self.payouts(beliefs, budget=budget), np.array([1 - beliefs, beliefs])
        padded = np.pad(payouts, ((0, 0), (MISREPORT_POINTS, MISREPORT_POINTS)), constant_values=np.nan)
        differences = payouts - np.array([padded[:, :101], padded[:, -101:]])
        return (weights * np.where((weights == 0) & np.isinf(differences), 0, differences)).sum(axis=1)

    def find_cheapest_misreport(self, budget: float | None = None) -> Misreport:
        """The ten-point misreport that costs least, among whole percentages. With a budget, on the scale of `pay`."""
        costs = self.compute_misreport_costs(budget)
        is_upward, percent = divmod(int(np.nanargmin(costs)), 101)
        forecast = percent + (MISREPORT_POINTS if is_upward else -MISREPORT_POINTS)
        return Misreport(percent / 100, forecast / 100, float(costs[is_upward, percent]))

    @property
    def is_normalized(self) -> bool:
        """False only for a rule whose fields were set directly."""
        return bool(abs(_compute_log_pay(self.mesh, self.log_h, self.prior)) < 1e-7)

    def under(self, prior: Prior | None) -> "Rule":
        """The same rule, normalised under another prior."""
        validate_prior(self.prior if prior is None else prior)
        if prior is None or (not is_traced(prior, self.prior) and all(map(np.array_equal, prior, self.prior))):
            return self
        return self.normalize_under(prior)

    def normalize_under(self, prior: Prior) -> "Rule":
        """As `under`, for a table that may not be normalised under its own prior."""
        rule = build_rule(_renormalize_table(self.mesh, self.log_h, prior), prior, self.name, self.form)
        return replace(rule, zero_per_outcome=self.zero_per_outcome)

    def to_binary(self) -> "Rule":
        """This rule. A `MulticlassRule` has the same method."""
        return self

    def for_outcomes(self, outcome_count: int) -> "MulticlassRule":
        """The rule for questions with `outcome_count` outcomes, normalised under the uniform Dirichlet prior.

        The log, Brier and spherical rules take their usual multiclass forms. Any other is summed over the outcomes.
        """
        from attainable.scoring._multiclass.rule import extend_rule  # that package builds on this one

        return self._get_cached(("outcomes", outcome_count), lambda: extend_rule(self, outcome_count))

    def _build_terms(self) -> Terms:
        return REWARD_FUNCTIONS[self.form].build_terms(self.mesh, self.log_h, self.prior)

    def _build_loss_table(self, max_log_slope: float) -> LossTable:
        mesh, log_h, mean = jax.tree.map(lambda leaf: leaf[None], (self.mesh, self.log_h, self.prior.mean))
        return LossTable(*(leaf[0] for leaf in logit_losses.tabulate_losses(mesh, log_h, mean, max_log_slope)))

    @property
    def _extremes(self) -> Float[HostOrTraced, "2 2"]:
        """Rewards by outcome (rows: 0, 1) for the forecasts 0 and 1 (columns)."""
        return self._get_cached("extremes", lambda: self.payouts([0, 1]))

    @property
    def _loss_scale(self) -> Values:
        curvature = _CONVENTIONAL_CURVATURE.get(self.form)
        return curvature / self._get_cached("terms", self._build_terms)["curvature"] if curvature else 1


def build_rule(table: tuple[Any, Any], prior: Prior, name: str, form: Form = "table") -> Rule:
    """A rule from a mesh's edges and the result of `Integrals.normalize_curvature` on it."""
    edges, log_h = table
    if not is_traced(log_h) and not np.isfinite(log_h).all():
        raise InputError(
            f"The rule {name!r} cannot be normalised under the prior {prior}: R″ grows so fast towards 0 or 1 that a "
            "perfect forecaster would expect an infinite reward. Make it grow more slowly there."
        )
    return Rule(Mesh(edges), log_h, prior, name, form)


@jit_float64
def _renormalize_table(mesh: Mesh, log_h: MeshValues, prior: Prior) -> tuple[Float[Array, " edge"], MeshValues]:
    """On a mesh that keeps the rule's breakpoints and also resolves `prior`."""
    joint = Mesh.from_edges(mesh.edges, build_mesh(prior).edges)
    return joint.edges, Integrals.from_prior(prior, joint).normalize_curvature(mesh.interpolate_values(log_h, joint.z))


@jit_float64
def _compute_log_pay(mesh: Mesh, log_h: MeshValues, prior: Prior) -> Scalar:
    return Integrals.from_prior(prior, mesh).compute_log_pay(log_h, check_tails=True)
