"""The options that the scoring-rule commands share, and the rules and priors that they name."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from attainable._cli import output
from attainable._cli.config import ConfigOption, resolve_config_path
from attainable._cli.options import DeviceOption, JsonOption, make_option
from attainable._jax.devices import select_platform
from attainable._jax.runtime import configure
from attainable._util.errors import InputError

if TYPE_CHECKING:
    from attainable.scoring import AnyRule
    from attainable.scoring._multiclass.dirichlet import AnyPrior

RULE_HELP = "log, quadratic (also brier), spherical, hs, optimal:L, or a saved rule."
RuleArgument = Annotated[str, typer.Argument(metavar="RULE", help=RULE_HELP)]
OutcomesOption = Annotated[
    int | None, make_option("--outcomes K", "How many outcomes a question has. By default 2, or as in the prior.")
]


@dataclass(frozen=True)
class RuleOptions:
    """A command takes these as one parameter, through `expand_option_groups`."""

    context: typer.Context
    prior: Annotated[
        list[str] | None,
        make_option(
            "--prior beta:A,B",
            "The prior on the true probability: beta:A,B; a mixture, as 0.8*beta:1,9+0.2*beta:5,5; a file of past "
            "forecasts; or dirichlet:A,B,C for several outcomes.",
            "Prior",
        ),
    ] = None
    prior_column: Annotated[str | None, make_option("--prior-column COL", "The column of past forecasts.", "Prior")] = (
        None
    )
    prior_components: Annotated[
        int, make_option("--prior-components N", "How many Beta distributions to fit to them.", "Prior")
    ] = 1
    device: DeviceOption = None
    config: ConfigOption = None
    json: JsonOption = False

    def configure_device(self, search_count: int = 0) -> None:
        configure(self.device or select_platform(search_count))

    def load_priors(self) -> list["AnyPrior"]:
        if self.prior_column is not None and not self.prior:
            raise InputError("--prior-column names a column of past forecasts. Give their file with --prior.")
        sources = [self._resolve_prior_source(text) for text in self.prior or ()]
        if not any(isinstance(source, Path) for source in sources):
            is_given = {
                "--prior-column": self.prior_column is not None,
                "--prior-components": self.prior_components != 1,
            }
            for flag in filter(is_given.get, is_given):
                output.print_stderr(f"Ignored {flag}, since no --prior is a file of past forecasts.")
        from attainable.scoring import parse_prior

        return [self._fit_prior(source) if isinstance(source, Path) else parse_prior(source) for source in sources]

    def load_single_prior(self) -> "AnyPrior | None":
        """A Dirichlet prior for two outcomes is returned as a Beta prior."""
        from attainable.scoring._multiclass.dirichlet import resolve_prior

        if len(self.prior or ()) > 1:
            raise InputError("--prior is given more than once, which only design allows. Keep one.")
        return resolve_prior(next(iter(self.load_priors()), None), None)

    def load_rule(self, parameter: str, text: str) -> "AnyRule | str":
        """A saved rule, or else a name. `log` means the log rule even if a file has that name."""
        from attainable.files.rules import load_rule
        from attainable.scoring._core.builtin_rules import BUILTIN_RULES

        if text.lower().partition(":")[0] in (*BUILTIN_RULES, "optimal"):
            return text
        path = resolve_config_path(self.context, parameter, Path(text))
        return load_rule(path) if path.suffix == ".json" or os.path.exists(path) else text

    def print_json(self, fields: dict[str, Any]) -> None:
        output.print_json(fields | {"device": _get_platform()})

    def print_footer(self, *lines: str) -> None:
        output.print_stdout("\n".join([*lines, f"Computed on the {_get_platform().upper()}."]))

    def _resolve_prior_source(self, text: str) -> Path | str:
        """The file that `text` names, or else `text`, which is then a formula."""
        if "beta:" in text.lower() or "dirichlet:" in text.lower():
            return text
        path = resolve_config_path(self.context, "prior", Path(text))
        return path if path.suffix[1:].isalpha() or os.path.exists(path) else text

    def _fit_prior(self, path: Path) -> "AnyPrior":
        from attainable import scoring
        from attainable._tables import read_table
        from attainable._tables.layout import SeveralTablesError
        from attainable.scoring._tournament.reading import read_past_forecasts

        try:
            frame = read_table(path)
        except SeveralTablesError as error:
            hint = "Save the one for --prior in a file of its own."
            raise SeveralTablesError(error.source, error.tables, hint) from None
        notes: list[str] = []
        forecasts = read_past_forecasts(frame, self.prior_column, notes)
        prior = scoring.fit_prior(forecasts, self.prior_components)
        output.print_stderr("\n".join([*notes, f"Fitted the prior {prior} to {len(forecasts):,} past forecasts."]))
        return prior


def _get_platform() -> str:
    import jax

    return (jax.config.values["jax_default_device"] or jax.devices()[0]).platform
