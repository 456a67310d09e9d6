"""A design in words and tables, for the command line and the report."""

from collections.abc import Sequence

import numpy as np

from attainable.scoring._core.index_results import format_savings
from attainable.scoring._core.priors import Prior
from attainable.scoring._core.rule import Misreport, Rule
from attainable.scoring._multiclass.dirichlet import Dirichlet
from attainable.scoring._search.designs import Design

_MAX_LISTED_PARAMETERS = 4


def describe_design(design: Design) -> list[str]:
    """Sentences, with any warning and the savings first."""
    is_budgeted = design.budget is not None
    sentences = [] if design.converged else [f"The search did not converge. {design.reason}"]
    sentences += format_savings(design.savings, is_budgeted)
    if is_budgeted:
        sentences.append(f"Every rule compared here pays from 0 to {design.budget:,g} for one question.")
    if design.cost is not None and (expert := design.comparison[0].expert):
        sentences.append(
            f"At a cost of {design.cost:g} a flip, the greedy expert flips {expert.flips:.4g} times on average, and "
            f"has a mean error of {expert.mean_error:.6g}."
        )
    if design.objective is not None:
        sentences.append(f"Your objective is {design.objective:.9g}.")
    if design.cost is None:
        sentences += design.index_result.format_summary()
    if isinstance(design.prior, Dirichlet) and design.prior.concentration.min() < 1 and design.max_loss == np.inf:
        sentences.append(
            "Under this prior some outcome is usually very unlikely, and these savings need a forecaster who gathers "
            "enough evidence to measure it. A budget or a max loss gives a rule for practical amounts of evidence."
        )
    sentences.append(f"The cheapest ten-point misreport is {describe_misreport(design.misreport)}.")
    if not is_budgeted:
        limit = f"is {design.max_loss:.6g}" if design.max_loss < np.inf else "is unbounded"
        sentences.append(f"The maximum loss on one forecast {limit}.")
    if design.distance < (design.budget or 1):  # a larger distance says only that a constraint is active
        sentences.append(f"Its payouts are within {design.distance:.2g} of the closed-form optimum's.")
    return [*sentences, _describe_search(design)]


def describe_misreport(misreport: Misreport) -> str:
    belief, forecast = map(format_forecast, (misreport.belief, misreport.forecast))
    return f"to believe {belief} and say {forecast}, which costs {misreport.cost:.3g} on average"


def format_forecast(forecast: float | list[float] | np.ndarray) -> str:
    return " / ".join(f"{100 * probability:.3g}%" for probability in np.ravel(forecast))


def build_comparison_rows(design: Design) -> list[list[str]]:
    """As text, header first."""
    brier_error = next(row.error for row in design.comparison if row.name == "brier")
    header = ["rule", "error", "against Brier", "expected pay", "cheapest misreport"]
    return [header] + [
        [
            row.name,
            f"{row.error:.5g}",
            f"{row.error / brier_error - 1:+z.2%}",
            f"{row.expected_pay:,.4g}" if row.expected_pay < 1000 else f"{row.expected_pay:,.0f}",
            f"{row.misreport.cost:.2g}",
        ]
        for row in design.comparison
    ]


def build_payout_rows(design: Design, probabilities: Sequence[float]) -> list[list[str]]:
    """As text, header first. With several outcomes, one gets each probability and the others share the rest."""
    rule = design.rule
    if isinstance(rule, Rule):
        header, labels = ["forecast", "if yes", "if no"], list(map(format_forecast, probabilities))
        payouts = rule.payouts(probabilities, budget=design.budget)[::-1].T
    else:
        outcomes = np.arange(rule.outcome_count).repeat(len(probabilities))
        forecasts = rule.build_sample_forecasts(probabilities)
        header = ["forecast", "if it happens", "if the next outcome does"]
        rows = np.arange(len(forecasts))
        labels = [f"{format_forecast(forecasts[row, outcomes[row]])} on outcome {outcomes[row] + 1}" for row in rows]
        all_payouts = rule.payouts(forecasts, budget=design.budget)
        payouts = np.column_stack(
            [all_payouts[(outcomes[rows] + shift) % rule.outcome_count, rows] for shift in (0, 1)]
        )
    return [
        header,
        *([label, *(f"{value:z,.4f}" for value in row)] for label, row in zip(labels, payouts, strict=True)),
    ]


def _describe_search(design: Design) -> str:
    all_rules = "all rules" if isinstance(design.prior, Prior) else "separable rules"
    scope = f"among {all_rules}" if design.family == "free" else f"in the {design.family} family"
    parameters = design.to_dict()["parameters"]
    if 0 < len(parameters) <= _MAX_LISTED_PARAMETERS and all(np.size(value) == 1 for value in parameters.values()):
        scope += f" ({', '.join(f'{name} = {value.item():.6g}' for name, value in parameters.items())})"
    subject = "These results are for its worst case," if design.is_worst_case else "These results hold"
    outcome = "converged" if design.converged else "ended"
    return f"The search {scope} {outcome}. {subject} at ℓ = {design.power:g} under the prior {design.prior}."
