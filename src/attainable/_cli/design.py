"""`attainable design`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from attainable._cli import output
from attainable._cli.config import resolve_code_reference
from attainable._cli.options import AllowCodeOption, OverwriteOption, SeedOption, make_option
from attainable._cli.plotting import (
    ReportOption,
    make_plot_option,
    validate_plot_path,
    validate_report_path,
    write_plot,
)
from attainable._cli.rule_options import OutcomesOption, RuleOptions
from attainable._util.atomic import validate_output_path
from attainable._util.errors import InputError

if TYPE_CHECKING:
    from attainable.scoring import Design, Family, Sweep

POWERS_PER_RANGE = 9
SAMPLE_FORECASTS = (0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1)


@dataclass(frozen=True)
class ProblemOptions:
    outcomes: OutcomesOption = None
    budget: Annotated[float | None, make_option("--budget X", "Find the best rule that pays from 0 to X.")] = None
    max_loss: Annotated[
        float | None,
        make_option("--max-loss B", "The most that a forecast may lose, where a perfect forecaster expects 1."),
    ] = None
    min_curvature: Annotated[
        float | None,
        make_option("--min-curvature F", "The floor on R″, as a fraction of Brier's: 0.04 by default, 0 for none."),
    ] = None
    cost: Annotated[
        float | None,
        make_option(
            "--cost C",
            "Optimise for this cost of one observation, which by default tends to 0. It is in the units of --budget, "
            "or else knowing the true probability is worth 1.",
        ),
    ] = None
    objective: Annotated[
        str | None, make_option("--objective FILE.py:NAME", "Your own JAX function of a rule, to minimise.")
    ] = None
    constraint: Annotated[
        list[str] | None,
        make_option("--constraint FILE.py:NAME", "Your own JAX function of a rule, to keep at or below 0. Repeatable."),
    ] = None

    def to_keywords(self, context: typer.Context) -> dict[str, Any]:
        keywords = {
            "outcomes": self.outcomes,
            "budget": self.budget,
            "max_loss": self.max_loss,
            "min_curvature": self.min_curvature,
            "cost": self.cost,
            "objective": None if self.objective is None else _load_function(context, "objective", self.objective),
            "constraints": [_load_function(context, "constraint", text) for text in self.constraint or ()],
        }
        return {name: value for name, value in keywords.items() if value is not None}


@dataclass(frozen=True)
class OptimiserOptions:
    optimiser: Annotated[
        str | None,
        make_option("--optimiser NAME", "One of Optax's, such as adam. The default suits the family.", "Search"),
    ] = None
    learning_rate: Annotated[float | None, make_option("--learning-rate X", "For --optimiser.", "Search")] = None
    steps: Annotated[int, make_option("--steps N", "The maximum number of optimiser steps.", "Search")] = 2000
    restarts: Annotated[int | None, make_option("--restarts N", "The number of starting points.", "Search")] = None
    seed: SeedOption = 0

    def to_keywords(self) -> dict[str, Any]:
        from attainable.scoring._search.descent import build_optimiser

        if self.learning_rate is not None and self.optimiser is None:
            raise InputError("--learning-rate is for an optimiser that you choose. Add --optimiser, or leave it out.")
        optimiser = build_optimiser(self.optimiser, self.learning_rate) if self.optimiser else None
        return {"optimiser": optimiser, "steps": self.steps, "restarts": self.restarts, "seed": self.seed}


@dataclass(frozen=True)
class OutputOptions:
    out: Annotated[Path | None, make_option("--out FILE", "Save the rule as JSON.", "Files")] = None
    table: Annotated[Path | None, make_option("--table FILE", "Write its payouts as CSV.", "Files")] = None
    plot: Annotated[Path | None, make_plot_option("the rule beside Brier's, or the ratios of a sweep")] = None
    report: ReportOption = None
    overwrite: OverwriteOption = False

    def validate_paths(self, case_count: int) -> None:
        paths = [path for path in (self.out, self.table) if path]
        if paths and case_count > 1:
            raise InputError("One file holds one rule. Give one power and one prior, or add --worst-case.")
        for path in paths:
            validate_output_path(path, self.overwrite)
        validate_plot_path(self.plot, self.overwrite)
        validate_report_path(self.report, self.overwrite)

    def write_files(self, sweep: "Sweep") -> None:
        from attainable.files.rules import save_payouts, save_rule

        if self.out:
            save_rule(sweep[0].rule, self.out, overwrite=self.overwrite)
            output.print_stderr(f"Wrote {self.out}.")
        if self.table:
            save_payouts(sweep[0].rule, self.table, budget=sweep[0].budget, overwrite=self.overwrite)
            output.print_stderr(f"Wrote {self.table}.")
        if self.plot:
            from attainable.report._charts.rule_charts import build_sweep_charts

            write_plot(build_sweep_charts(sweep), self.plot)
        if self.report:
            from attainable.report._pages.design_pages import build_sweep_page

            build_sweep_page(sweep, [], None).write_html(self.report, overwrite=self.overwrite)
            output.print_stderr(f"Wrote {self.report}.")


def run_design(
    *,
    power: Annotated[
        list[str] | None,
        make_option(
            "--power L", "ℓ, the power of the error that matters; 1 by default. Repeatable, or a range: 1..16."
        ),
    ] = None,
    family: Annotated[
        list[str] | None,
        make_option(
            "--family NAME",
            "free (the default), beta, power, pseudospherical, polynomial, spline, mixture, all, convex (for several "
            "outcomes), or your own as FILE.py:NAME. Repeat it to rank several.",
        ),
    ] = None,
    problem: ProblemOptions,
    worst_case: Annotated[
        bool, make_option("--worst-case", "Find one rule for all the powers and priors given.")
    ] = False,
    allow_code: AllowCodeOption = False,
    outputs: OutputOptions,
    search: OptimiserOptions,
    options: RuleOptions,
) -> None:
    """Search for the rule that makes forecasters most precise."""
    powers = [value for text in power or ["1"] for value in _parse_powers(text)]
    case_count = 1 if worst_case else len(powers) * len(options.prior or [None])
    outputs.validate_paths(case_count)
    options.configure_device(case_count)
    from attainable import scoring

    sweep = (scoring.sweep_robust if worst_case else scoring.sweep)(
        powers,
        families=[resolved for text in family or ["free"] for resolved in _load_families(options.context, text)],
        priors=options.load_priors() or [scoring.UNIFORM],
        **problem.to_keywords(options.context),
        **search.to_keywords(),
    )
    is_binary = isinstance(sweep.priors[0], scoring.Prior)
    if search.restarts is not None and is_binary and set(sweep.columns.family) <= {"free", "convex"}:
        output.print_stderr("Ignored --restarts, since the free family for two outcomes has one starting point.")
    outputs.write_files(sweep)
    statuses = sweep.columns.status[sweep.columns.feasible & ~sweep.columns.converged].tolist()
    for status in sorted(set(statuses)):
        reason = scoring.SearchStatus(status).reason
        output.print_stderr(f"{statuses.count(status)} of {len(sweep)} searches did not converge. {reason}")
    if options.json:
        options.print_json(_build_details(sweep[0]) | {"designs": [design.to_dict() for design in sweep]})
    elif len(sweep) > 1:
        output.print_table(sweep.to_preview_rows())
        scale = "" if problem.budget is None else f", for payouts from 0 to {problem.budget:,g}"
        options.print_footer(f"\nExtra error is a design's excess over {sweep.reference}{scale}.")
    else:
        _print_design(sweep[0])
        options.print_footer()


def _has_comparison(design: "Design") -> bool:
    """Otherwise every rule has an expected pay of 1, and the savings say the rest."""
    return design.budget is not None or design.cost is not None


def _build_details(design: "Design") -> dict[str, Any]:
    comparison = {"comparison": [row.to_dict() for row in design.comparison]} if _has_comparison(design) else {}
    return design.to_dict() | {"misreport": design.misreport.to_dict()} | comparison


def _print_design(design: "Design") -> None:
    from attainable.scoring._search import description

    output.print_stdout("\n".join([*description.describe_design(design), ""]))
    if _has_comparison(design):
        output.print_table(description.build_comparison_rows(design))
        output.print_stdout("")
    output.print_table(description.build_payout_rows(design, SAMPLE_FORECASTS))


def _parse_powers(text: str) -> list[float]:
    try:
        low, *rest = map(float, text.split("..", 1))
    except ValueError:
        raise InputError(f"Cannot read the power {text!r}. Give a number such as 2, or a range: 1..16.") from None
    if not rest or min(low, *rest) <= 0:  # the search reports an invalid power
        return [low, *rest]
    return [low * (rest[0] / low) ** (step / (POWERS_PER_RANGE - 1)) for step in range(POWERS_PER_RANGE)]


def _load_families(context: typer.Context, text: str) -> list["Family | str"]:
    from attainable.scoring._custom import load_family
    from attainable.scoring.families import BUILTIN_FAMILIES

    if reference := resolve_code_reference(context, "family", text):
        return [load_family(reference)]
    return list(BUILTIN_FAMILIES) if text.lower() == "all" else [text]


def _load_function(context: typer.Context, parameter: str, text: str) -> Any:
    if (reference := resolve_code_reference(context, parameter, text)) is None:
        raise InputError(f"--{parameter} is {text!r}. Name a function in a Python file, as FILE.py:NAME.")
    return reference.load_namespace()[reference.name]
