"""What a search returns: a `Design`, or a `Sweep` whose columns hold many."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np
from jax.tree import leaves_with_path
from jax.tree_util import keystr
from jaxtyping import Bool, Float, Int, Shaped

from attainable._util.errors import InputError
from attainable._util.text_tables import Tabular
from attainable.scoring._core.builtin_rules import build_budget_optimum, optimal, resolve_rule
from attainable.scoring._core.index_results import (
    IndexResult,
    Saving,
    format_extra_error,
    format_index,
    savings_to_dict,
)
from attainable.scoring._core.priors import Prior
from attainable.scoring._core.rule import Misreport, Rule
from attainable.scoring._core.validation import validate_bounded, validate_budget
from attainable.scoring._multiclass.dirichlet import AnyPrior
from attainable.scoring._multiclass.rule import AnyRule
from attainable.scoring._search.comparison import RuleSummary, summarize_rule
from attainable.scoring._search.status import SearchStatus

if TYPE_CHECKING:
    import pandas as pd

DESIGNED, OPTIMUM = "designed", "closed-form optimum"


@dataclass(frozen=True, eq=False)
class Design:
    """A designed rule and its metrics. With a budget, they compare rules that pay from 0 to that budget.

    Attributes:
        rule: The designed rule.
        family: The name of the family that was searched.
        parameters: The family's, for this rule. None for the free family.
        prior: The prior under which the metrics hold.
        power: ℓ.
        log_index: log Ind^ℓ of the normalised rule, whether or not there is a budget.
        log_errors: log Ind^ℓ, at the same expense, of the rule, the optimum, Brier's rule and the log rule. NaN for an
            optimum that is unknown, and for the log rule under a budget.
        distance: The most by which a payout differs from the closed-form optimum's, for forecasts of 0.01 to 0.99.
        max_loss: The normalised rule's, which may be infinite.
        status: Why the search ended.
        budget: The top of the payouts' range, or None.
        cost: The cost of a flip that the rule was designed for, or None for the limit as the cost falls.
        objective: The value of the user's objective, or None.
        is_worst_case: Whether the rule serves several priors and powers, of which these metrics are the worst.
    """

    rule: AnyRule
    family: str
    parameters: Any
    prior: AnyPrior
    power: float
    log_index: float
    log_errors: Float[np.ndarray, " 4"]
    distance: float
    max_loss: float
    status: SearchStatus
    budget: float | None = None
    cost: float | None = None
    objective: float | None = None
    is_worst_case: bool = False

    @property
    def converged(self) -> bool:
        return self.status is SearchStatus.CONVERGED

    @property
    def feasible(self) -> bool:
        """Whether the rule meets its constraints. False only in a sweep in which another family's rule does."""
        return self.status is not SearchStatus.INFEASIBLE

    @property
    def reason(self) -> str:
        """Why the search did not converge, and what to do about it."""
        return self.status.reason

    @property
    def index_result(self) -> IndexResult:
        is_budgeted = self.budget is not None
        return IndexResult.from_log_errors(self.rule.name, self.power, self.log_index, self.log_errors, is_budgeted)

    @property
    def index(self) -> float:
        return self.index_result.index

    @property
    def ratio(self) -> float:
        """The closed-form optimum's error over this rule's as the cost falls, which is 1 at best."""
        return self.index_result.ratio

    @property
    def savings(self) -> dict[str, Saving]:
        """Over `brier` and over `log`. At a finite cost `error` is exact, and `pay` is NaN."""
        if self.cost is None:
            return self.index_result.savings
        errors = {row.name: row.error for row in self.comparison}
        return {name: Saving(1 - errors[DESIGNED] / errors.get(name, np.nan), np.nan) for name in ("brier", "log")}

    @property
    def optimum_savings(self) -> dict[str, Saving]:
        """The savings of `closed_form`, which has no floor on its curvature and no max loss."""
        return IndexResult.from_log_errors(OPTIMUM, self.power, np.nan, self.log_errors[[1, 1, 2, 3]]).savings

    @cached_property
    def closed_form(self) -> Rule:
        """The optimum for the same power, prior and budget, with no other constraint."""
        if not isinstance(self.prior, Prior):
            raise InputError("No closed-form optimum is known for more than two outcomes.")
        return (optimal if self.budget is None else build_budget_optimum)(self.power, self.prior)

    @cached_property
    def misreport(self) -> Misreport:
        """The forecast, ten percentage points from the forecaster's belief, that loses the least expected pay."""
        return self.rule.find_cheapest_misreport(self.budget)

    @cached_property
    def compared_rules(self) -> dict[str, AnyRule]:
        """This rule, Brier's, the log rule or under a budget the spherical rule, and any closed-form optimum."""
        rules = {DESIGNED: resolve_rule(self.rule, self.prior)}
        for name in ("brier", "log" if self.budget is None else "spherical"):
            rule = resolve_rule(name, self.prior)
            rules[name] = replace(rule, zero_per_outcome=True) if isinstance(rule, Rule) else rule
        return rules | ({OPTIMUM: self.closed_form} if isinstance(self.prior, Prior) else {})

    @cached_property
    def comparison(self) -> list[RuleSummary]:
        """The error and expected pay of each of `compared_rules`."""
        rules = self.compared_rules
        return [summarize_rule(name, rule, self.power, self.budget, self.cost) for name, rule in rules.items()]

    def with_budget(self, budget: float | None) -> "Design":
        """The same rule, with its metrics restated for payouts from 0 to `budget`."""
        if budget is None or budget == self.budget:
            return self
        validate_budget(budget)
        validate_bounded(self.rule.is_bounded, self.rule.name)
        design = replace(self, budget=budget, cost=None, distance=np.nan)
        errors = {row.name: row.error for row in design.comparison}
        log_errors = self.power * np.log([errors.get(name, np.nan) for name in (DESIGNED, OPTIMUM, "brier", "log")])
        return replace(design, log_errors=log_errors)

    def to_dict(self) -> dict[str, Any]:
        """As `attainable design --json` prints it for each search."""
        parameters = {
            keystr(path, simple=True, separator="."): leaf for path, leaf in leaves_with_path(self.parameters)
        }
        fields = self.index_result.to_dict() | {
            "savings": savings_to_dict(self.savings),
            "optimum_savings": savings_to_dict(self.optimum_savings),
            "family": self.family,
            "prior": str(self.prior),
            "parameters": parameters,
            "converged": self.converged,
            "feasible": self.feasible,
            "status": self.status.code,
            "reason": self.reason,
            "distance": self.distance,
            "max_loss": self.max_loss,
            "budget": self.budget,
            "cost": self.cost,
            "objective": self.objective,
        }
        expert = None if self.cost is None else self.comparison[0].expert
        return fields | (expert.to_dict() if expert else {})

    def __repr__(self) -> str:
        return (
            f"Design({self.family}, ℓ={self.power:g}, prior {self.prior}: index {format_index(self.log_index)}, "
            f"ratio to the optimum {self.ratio:.6f}, {self.status.code})"
        )


class SweepColumns(NamedTuple):
    """One array for each scalar field of `Design`. `prior_index` is into `Sweep.priors`.

    With several outcomes and several families, `ratio` is to the best of those families.
    """

    family: Shaped[np.ndarray, " design"]
    prior_index: Int[np.ndarray, " design"]
    power: Float[np.ndarray, " design"]
    log_index: Float[np.ndarray, " design"]
    ratio: Float[np.ndarray, " design"]
    distance: Float[np.ndarray, " design"]
    max_loss: Float[np.ndarray, " design"]
    status: Int[np.ndarray, " design"]

    @property
    def converged(self) -> Bool[np.ndarray, " design"]:
        return self.status == SearchStatus.CONVERGED

    @property
    def feasible(self) -> Bool[np.ndarray, " design"]:
        return self.status != SearchStatus.INFEASIBLE


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Tabular, Sequence[Design]):
    """Searches by prior, then by power, and then with the best family first.

    The results are held as `columns`. Indexing or iterating builds a `Design` for each row that is read.
    """

    columns: SweepColumns
    priors: Sequence[AnyPrior]
    family_count: int
    build_design: Callable[[int], Design]

    def __reduce__(self) -> tuple[Any, ...]:
        """`build_design` can refer to compiled functions, so pickling builds every design."""
        return Sweep, (self.columns, self.priors, self.family_count, tuple(self).__getitem__)

    def __len__(self) -> int:
        return len(self.columns.power)

    @overload
    def __getitem__(self, index: int) -> Design: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Design, ...]: ...
    def __getitem__(self, index: int | slice) -> Design | tuple[Design, ...]:
        rows = range(len(self))[index]
        return self.build_design(rows) if isinstance(rows, int) else tuple(map(self.build_design, rows))

    @property
    def has_one_case(self) -> bool:
        """Whether the rows are each family's answer to one question, so that the first is the best."""
        return len(self) == self.family_count

    @property
    def reference(self) -> str:
        """What `columns.ratio` compares each design with, in words."""
        return "the best possible rule" if isinstance(self.priors[0], Prior) else "the best family searched"

    def to_frame(self) -> "pd.DataFrame":
        """The columns as a data frame, with priors and statuses as text."""
        import pandas as pd

        columns = self.columns
        return pd.DataFrame(
            {
                "family": columns.family,
                "prior": np.array(list(map(str, self.priors)))[columns.prior_index],
                "power": columns.power,
                "log_index": columns.log_index,
                "ratio": columns.ratio,
                "distance": columns.distance,
                "max_loss": columns.max_loss,
                "status": np.array([status.code for status in SearchStatus])[columns.status],
            }
        )

    def to_rows(self) -> list[list[str]]:
        """`extra error` is a design's excess over `reference`."""
        priors = list(map(str, self.priors))
        rows = [
            [
                family,
                priors[prior],
                f"{power:g}",
                format_index(index),
                format_extra_error(ratio),
                SearchStatus(status).code,
            ]
            for family, prior, power, index, ratio, _, _, status in zip(
                *map(np.ndarray.tolist, self.columns), strict=True
            )
        ]
        return [["family", "prior", "ℓ", "index", "extra error", "search"], *rows]
