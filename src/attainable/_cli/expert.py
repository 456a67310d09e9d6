"""`attainable expert`."""

from typing import Annotated, Literal

from attainable._cli import output
from attainable._cli.options import make_option
from attainable._cli.rule_options import RuleArgument, RuleOptions


def run_expert(
    rule: RuleArgument,
    *,
    cost: Annotated[
        float,
        make_option(
            "--cost C",
            "The cost of one observation (a coin flip), where knowing the true probability is worth 1. It is never in "
            "the units of a budget.",
        ),
    ],
    strategy: Annotated[
        Literal["greedy", "optimal"],
        make_option("--strategy", "Whether the expert looks one flip ahead, or all the way."),
    ] = "greedy",
    options: RuleOptions,
) -> None:
    """Compute exactly how much evidence an expert buys under a rule, and the error that remains."""
    options.configure_device()
    from attainable import scoring
    from attainable.scoring._core.index_results import format_savings

    expert = scoring.expert(options.load_rule("rule", rule), cost, strategy=strategy, prior=options.load_single_prior())
    if options.json:
        options.print_json(expert.to_dict() | {"rule": rule})
    else:
        output.print_table(expert.to_rows())
        options.print_footer(
            f"\nUnder the rule {expert.rule.name} and the prior {expert.rule.prior}, the expert expects to be paid "
            f"{expert.reward:.6g} and to spend {cost * expert.flips:.3g}.\nIn mean error, as the cost falls:",
            *format_savings(expert.savings),
        )
