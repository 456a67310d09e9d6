"""The expert of Neyman, Noarov and Weinberg (EC 2021), who pays for each flip of a coin and then forecasts the next."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from attainable._jax.float64 import jit_float64
from attainable._util.errors import InputError, suggest_name
from attainable._util.text_tables import Tabular
from attainable.scoring._core.arrays import MeshValues, Scalar
from attainable.scoring._core.builtin_rules import resolve_rule
from attainable.scoring._core.index_results import Saving, savings_to_dict
from attainable.scoring._core.integrals import Integrals
from attainable.scoring._core.mesh import Mesh
from attainable.scoring._core.priors import Prior
from attainable.scoring._core.rule import Rule
from attainable.scoring._index import compare
from attainable.scoring._multiclass.dirichlet import AnyPrior
from attainable.scoring._multiclass.rule import AnyRule

Strategy = Literal["greedy", "optimal"]
MIN_COST = 1e-11  # below this, rounding in R would decide when the expert stops


class ExpertStatistics(NamedTuple):
    """The expected number of flips, and the final forecast's distance from the true probability."""

    flips: float
    mean_error: float
    mean_squared_error: float

    def to_dict(self) -> dict[str, float]:
        return {"flips": self.flips, "mean_error": self.mean_error, "mean_squared_error": self.mean_squared_error}


@dataclass(frozen=True, eq=False, repr=False)
class Expert(Tabular):
    """How an expert behaves under a rule.

    Attributes:
        rule: Normalised under the prior that the metrics hold under.
        cost: Of one flip.
        strategy: `greedy` or `optimal`.
        flips: Their expected number.
        mean_error: The expected distance from the forecast to the true probability.
        mean_squared_error: The expected square of that distance.
        reward: What the expert expects to be paid, before the cost of the flips.
        asymptotic: The same metrics by the formulas that hold as the cost falls.
        savings: In mean error, over `brier` and over `log`, as the cost falls.
    """

    rule: Rule
    cost: float
    strategy: Strategy
    flips: float
    mean_error: float
    mean_squared_error: float
    reward: float
    asymptotic: ExpertStatistics
    savings: dict[str, Saving]

    def to_dict(self) -> dict[str, Any]:
        """As `attainable expert --json` prints it."""
        return {
            "rule": self.rule.name,
            "prior": str(self.rule.prior),
            "cost": self.cost,
            "strategy": self.strategy,
            **self._exact.to_dict(),
            "reward": self.reward,
            "asymptotic": self.asymptotic.to_dict(),
            "savings": savings_to_dict(self.savings),
        }

    @property
    def _exact(self) -> ExpertStatistics:
        return ExpertStatistics(self.flips, self.mean_error, self.mean_squared_error)

    def to_rows(self) -> list[list[str]]:
        rows = [
            [name.replace("_", " "), f"{exact:.7g}", f"{limit:.7g}"]
            for (name, exact), limit in zip(self._exact.to_dict().items(), self.asymptotic, strict=True)
        ]
        return [[f"{self.strategy} expert", "exact", "asymptotic"], *rows]


def expert(rule: AnyRule | str, cost: float, *, strategy: Strategy = "greedy", prior: AnyPrior | None = None) -> Expert:
    """Compute an expert's expected number of flips and final error, exactly.

    Args:
        rule: A `Rule`, or a name such as `log`.
        cost: Of one flip, where knowing the true probability is worth 1.
        strategy: A `greedy` expert stops once the next flip would not pay for itself. An `optimal` one plans ahead.
        prior: One Beta distribution; by default the rule's own. The rule is normalised under it.

    Example:
        >>> round(expert("quadratic", 1.1e-4).flips, 2)
        128.48
    """
    from attainable.scoring._expert.backward_induction import solve_stopping_problem

    if strategy not in get_args(Strategy):
        raise InputError(f"There is no strategy called {strategy!r}. {suggest_name(strategy, get_args(Strategy))}")
    rule = resolve_rule(rule, prior)
    validate_expert_case(cost, rule.prior)
    rule = rule.to_binary()
    exact = solve_stopping_problem(rule, cost, is_optimal=strategy == "optimal")
    first, second = compare([rule], [1, 2]).results
    asymptotic = ExpertStatistics(
        float(np.exp(_compute_log_flips(rule.mesh, rule.log_h, rule.prior)) / np.sqrt(2 * cost)),
        float(np.sqrt(2 / np.pi) * (2 * cost) ** 0.25 * first.index),
        float(np.sqrt(2 * cost) * second.index),
    )
    flips, error, squared_error, reward = map(float, (exact.flips, exact.error, exact.squared_error, exact.reward))
    return Expert(rule, cost, strategy, flips, error, squared_error, reward, asymptotic, first.savings)


def validate_expert_case(cost: float, prior: object) -> None:
    if not MIN_COST <= cost < np.inf:
        raise InputError(f"The cost of a flip is {cost:g}. Give one of at least {MIN_COST:g}, such as 1e-4.")
    if not isinstance(prior, Prior) or len(prior.a) > 1:
        raise InputError(f"The exact expert needs two outcomes and one Beta prior, not {prior}. Give --prior beta:A,B.")


@jit_float64
def _compute_log_flips(mesh: Mesh, log_h: MeshValues, prior: Prior) -> Scalar:
    """log ∫ w √(x(1 − x) R″)."""
    integrals = Integrals.from_prior(prior, mesh)
    return mesh.compute_log_integral(integrals.log_density + (integrals.log_variance + log_h) / 2, check_tails=True)
