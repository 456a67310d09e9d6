"""The index for several outcomes: Ind^ℓ = E[v^(ℓ/2) tr(HΣ)^(−ℓ/4)], where v = tr(Σ) / 2."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from attainable._jax.float64 import is_traced, jit_float64
from attainable._util.errors import InputError
from attainable.scoring._core.arrays import HostOrTraced, Scalar
from attainable.scoring._multiclass.dirichlet import validate_outcome_count
from attainable.scoring._multiclass.formulas import (
    NAMED_FORMULAS,
    NamedFormula,
    Rows,
    RowValues,
    TableFormula,
    compute_log_total_variance,
)
from attainable.scoring._multiclass.normalization import compute_named_pay
from attainable.scoring._multiclass.rule import MulticlassRule, build_multiclass_rule

MAX_INDEX_OUTCOMES, MAX_MULTICLASS_POWER = 20, 64
LOG2_EVALUATION_NODES, EVALUATION_SEED = 17, 1
"""The nodes of every reported index. No search sees them."""


def validate_multiclass_case(outcome_count: int, powers: Float[HostOrTraced, "..."]) -> None:
    validate_outcome_count(outcome_count, MAX_INDEX_OUTCOMES)
    if not is_traced(powers) and np.max(powers, initial=0) > MAX_MULTICLASS_POWER:
        raise InputError(
            f"The power ℓ is {np.max(powers):g}. For several outcomes, give at most {MAX_MULTICLASS_POWER}."
        )


def compute_log_errors(rule: MulticlassRule, powers: Float[HostOrTraced, "*shape"]) -> Float[HostOrTraced, "*shape 4"]:
    """log Ind^ℓ of the rule, NaN for the unknown optimum, and log Ind^ℓ of the Brier and log rules."""
    validate_multiclass_case(rule.outcome_count, powers)
    return _compute_log_errors(rule, rule.prior.generate_nodes(LOG2_EVALUATION_NODES, EVALUATION_SEED), powers)


def get_payout_ranges(rule: MulticlassRule) -> Float[np.ndarray, " 4"]:
    """The payout ranges that go with `compute_log_errors`. That of the log rule, which is infinite, is NaN."""
    brier = build_multiclass_rule(NAMED_FORMULAS["quadratic"], rule.prior, "brier")
    return np.array([rule.payout_range, np.nan, brier.payout_range, np.nan])


def compute_log_error(log_variance: RowValues, log_trace: RowValues, power: Scalar) -> Scalar:
    """log Ind^ℓ at the scale of `log_trace`, from log v and log tr(HΣ) at equally weighted nodes."""
    return jax.nn.logsumexp(power / 2 * log_variance - power / 4 * log_trace) - jnp.log(len(log_variance))


@jit_float64
def _compute_log_errors(rule: MulticlassRule, log_p: Rows, powers: Float[Array, "*shape"]) -> Float[Array, "*shape 4"]:
    log_variance = compute_log_total_variance(log_p)

    def compute_log_trace(formula: NamedFormula | TableFormula, scale: Scalar) -> RowValues:
        return formula.compute_log_trace(log_p) + jnp.log(scale)

    baselines = [NAMED_FORMULAS["quadratic"], NAMED_FORMULAS["log"]]
    log_traces = [compute_log_trace(rule.formula, rule.scale)]
    log_traces += [compute_log_trace(formula, 1 / compute_named_pay(formula, rule.prior)) for formula in baselines]

    def compute_row(power: Scalar) -> Float[Array, " 4"]:
        rule_log_error, *others = (compute_log_error(log_variance, log_trace, power) for log_trace in log_traces)
        return jnp.stack([rule_log_error, jnp.nan, *others])

    return jax.lax.map(compute_row, powers.ravel()).reshape(*powers.shape, 4)
