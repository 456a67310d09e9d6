"""A rule's index beside those of the optimum and of the Brier and log rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from attainable._util.text_tables import Tabular
from attainable.scoring._core.arrays import MeshValues, Scalar
from attainable.scoring._core.integrals import Integrals

BASELINE_RULES = ("brier", "log")


class Saving(NamedTuple):
    """What a rule saves over a baseline, as fractions. Negative if it is worse, and NaN if they cannot be compared.

    Attributes:
        error: The reduction in error for the same pay, or under a budget for the same budget.
        pay: The reduction in pay, or in the budget, for the same error.
    """

    error: float
    pay: float


@dataclass(frozen=True)
class IndexResult:
    """One rule at one power.

    Attributes:
        rule: Its name.
        power: ℓ.
        log_index: log Ind^ℓ of the normalised rule.
        ratio: The optimum's error over this rule's, which is 1 at best. NaN where the optimum is unknown.
        savings: Over `brier` and over `log`.
        is_budgeted: Whether `ratio` and `savings` compare rules with the same payout range, not the same expected pay.
    """

    rule: str
    power: float
    log_index: float
    ratio: float
    savings: dict[str, Saving]
    is_budgeted: bool = False

    @classmethod
    def from_log_errors(
        cls, rule: str, power: float, log_index: float, log_errors: Float[np.ndarray, " 4"], is_budgeted: bool = False
    ) -> "IndexResult":
        """`log_errors` are log Ind^ℓ, on a common scale, of the rule, the optimum and the `BASELINE_RULES`."""
        rule_log_error, optimum, *baselines = map(float, log_errors)
        # Error is proportional to the index's ℓ-th root, and to the pay to the power −1/4.
        with np.errstate(over="ignore"):
            savings = [
                Saving(*(-np.expm1(np.array([1, 4]) * (rule_log_error - other) / power)).tolist())
                for other in baselines
            ]
            ratio = float(np.exp((optimum - rule_log_error) / power))
        return cls(rule, power, float(log_index), ratio, dict(zip(BASELINE_RULES, savings, strict=True)), is_budgeted)

    @property
    def index(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_index))

    def to_dict(self) -> dict[str, Any]:
        return {
            "rule": self.rule,
            "power": self.power,
            "index": self.index,
            "log_index": self.log_index,
            "ratio": self.ratio,
            "savings": savings_to_dict(self.savings),
        }

    def format_summary(self) -> list[str]:
        """The index and the ratio, as sentences. `format_savings` gives the rest."""
        if np.isinf(self.log_index):
            return [f"Its index at ℓ = {self.power:g} is infinite: it rewards precision too little near 0 or 1."]
        opening = f"Its index at ℓ = {self.power:g} is {format_index(self.log_index)}"
        if np.isnan(self.ratio):
            return [f"{opening}."]
        optimum = "the best possible rule" + " for this budget" * self.is_budgeted
        return [f"{opening}, and a forecaster's error is {format_extra_error(self.ratio)} above that under {optimum}."]


def format_index(log_index: float) -> str:
    """Correct even where the index is outside the range of floats."""
    if abs(log_index) < 690 or not np.isfinite(log_index):
        return f"{np.exp(log_index):.9g}"
    exponent, fraction = divmod(log_index / np.log(10), 1)
    return f"{10**fraction:.9g}e{exponent:+.0f}"


def format_extra_error(ratio: float) -> str:
    return "unknown" if np.isnan(ratio) else f"{1 / ratio - 1:z.4%}" if ratio else "infinite"


def savings_to_dict(savings: Mapping[str, Saving]) -> dict[str, Any]:
    return {baseline: {"error": saving.error, "pay": saving.pay} for baseline, saving in savings.items()}


def format_savings(savings: Mapping[str, Saving], is_budgeted: bool = False) -> list[str]:
    def format_change(fraction: float) -> str:
        return f"{abs(fraction):.1%} {'less' if fraction > 0 else 'more'}"

    expense = "budget" if is_budgeted else "pay"
    return [
        f"Against the {baseline.replace('brier', 'Brier')} rule: {format_change(error)} error for the same {expense}"
        + ("." if np.isnan(pay) else f", or {format_change(pay)} {expense} for the same error.")
        for baseline, (error, pay) in savings.items()
        if 1e-9 < abs(error) < np.inf
    ]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tabular):
    """The table of ratios. `results` runs through the powers for each rule in order."""

    rules: tuple[str, ...]
    powers: tuple[float, ...]
    results: tuple[IndexResult, ...]
    prior: Any

    @property
    def ratios(self) -> Float[np.ndarray, "rule power"]:
        return np.reshape([result.ratio for result in self.results], (len(self.rules), len(self.powers)))

    def to_rows(self) -> list[list[str]]:
        rows = [[rule, *(f"{ratio:.3f}" for ratio in row)] for rule, row in zip(self.rules, self.ratios, strict=True)]
        return [["rule", *(f"ℓ={power:g}" for power in self.powers)], *rows]


def compute_log_errors(integrals: Integrals, log_h: MeshValues, power: Scalar) -> Float[Array, " 4"]:
    """log Ind^ℓ of a rule, of the optimum, of Brier's rule and of the log rule, at the same expected pay."""
    rules = jnp.stack([log_h, integrals.compute_optimum(power), jnp.zeros_like(log_h), -integrals.log_variance])
    return jax.vmap(lambda rule: integrals.compute_log_index(rule, power, check_tails=True))(rules)
