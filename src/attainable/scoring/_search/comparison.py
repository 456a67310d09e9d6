"""A designed rule beside the usual ones, on one scale."""

from typing import Any, NamedTuple

import numpy as np

from attainable.scoring._core.rule import Misreport, Rule
from attainable.scoring._expert.expert import ExpertStatistics
from attainable.scoring._index import log_index
from attainable.scoring._multiclass.rule import AnyRule


class RuleSummary(NamedTuple):
    """One rule's metrics. Amounts are on the budget's scale if there is one, and otherwise in normalised rewards.

    Attributes:
        name: The rule's label.
        error: The ℓ-th root of the expert's mean ℓ-th power error at the design's cost. Without a cost, the ℓ-th root
            of the index at this scale, to which that error is proportional.
        expected_pay: The expert's, for one question. Without a cost, that of someone who knows the true probability.
        misreport: The cheapest one.
        expert: The exact expert's metrics, if there is a cost.
    """

    name: str
    error: float
    expected_pay: float
    misreport: Misreport
    expert: ExpertStatistics | None

    def to_dict(self) -> dict[str, Any]:
        fields = {"rule": self.name, "error": self.error, "expected_pay": self.expected_pay}
        return fields | {"misreport": self.misreport.to_dict()} | (self.expert.to_dict() if self.expert else {})


def summarize_rule(name: str, rule: AnyRule, power: float, budget: float | None, cost: float | None) -> RuleSummary:
    """`cost` is in the budget's units if there is one."""
    scale, skip_pay, mean = 1.0, 0.0, rule.prior.mean
    if budget is not None:
        scale, skip_pay = budget / float(rule.payout_range), float(rule.pay(outcome=mean, forecast=mean, budget=budget))
    misreport = rule.find_cheapest_misreport(budget)
    if cost is None:
        error = float(np.exp(log_index(rule, power) / power) * scale**-0.25)
        return RuleSummary(name, error, skip_pay + scale, misreport, None)
    from attainable.scoring._expert.backward_induction import solve_stopping_problem

    assert isinstance(rule, Rule)
    exact = solve_stopping_problem(rule, cost / scale, is_optimal=False, power=power)
    expert = ExpertStatistics(float(exact.flips), float(exact.error), float(exact.squared_error))
    return RuleSummary(
        name, float(exact.moment ** (1 / power)), skip_pay + scale * float(exact.reward), misreport, expert
    )
