"""The options and steps that `fit`, `track` and `backtest` share."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from attainable._cli import output
from attainable._cli.config import (
    ConfigOption,
    get_option_values,
    is_from_config,
    resolve_code_reference,
    resolve_config_path,
)
from attainable._cli.options import AllowCodeOption, DeviceOption, JsonOption, OverwriteOption, SeedOption, make_option
from attainable._cli.reading import InputOptions
from attainable._jax.devices import select_platform
from attainable._jax.runtime import configure
from attainable._util.errors import InputError
from attainable._util.read_options import parse_count

if TYPE_CHECKING:
    from attainable._boards import Boards
    from attainable.files.fits import FileWriter
    from attainable.records import Fit, RecordModel
    from attainable.records._jobs import Job
    from attainable.records._settings import Settings
    from attainable.records._spans import Span

UntilOption = Annotated[
    str | None,
    make_option("--until DATE|28d|50%", "Forecast to this date, for this long, or for this many more submissions."),
]


@dataclass(frozen=True)
class FitOptions:
    """A command takes these as one parameter, through `expand_option_groups`."""

    context: typer.Context
    model: Annotated[
        list[str] | None,
        make_option(
            "--model NAME",
            "mixture (the default), learning, stationary, or your own as FILE.py:NAME. Repeat it in backtest to "
            "compare models.",
        ),
    ] = None
    prior: Annotated[
        str | None, make_option("--prior FILE", "A file from learn-prior, or the built-in prior 'tuning'.")
    ] = None
    until: UntilOption = None
    as_of: Annotated[
        str | None,
        make_option("--as-of DATE|28d|50%", "Ignore later rows, and forecast from here. By default the last row."),
    ] = None
    draws: Annotated[int | None, make_option("--draws N", "Posterior draws in each of 4 chains. By default 500.")] = (
        None
    )
    seed: SeedOption = 0
    out: Annotated[
        Path | None, make_option("--out DIR", "Write tables, the posterior and a report here. A stopped run resumes.")
    ] = None
    overwrite: OverwriteOption = False
    device: DeviceOption = None
    distributed: Annotated[
        bool, make_option("--distributed", "Share the boards among the processes of a Slurm or MPI job.")
    ] = False
    config: ConfigOption = None
    allow_code: AllowCodeOption = False
    json: JsonOption = False

    @property
    def is_primary_process(self) -> bool:
        """In a cluster, only the first process prints and writes."""
        from attainable._jax.distributed import get_process_index

        return get_process_index() == 0

    def load_boards(self, reading: InputOptions) -> "Boards":
        """Read the boards as they stood at `--as-of`."""
        ahead, _ = select_horizon(self.context, reading.ahead, self.until)
        boards = replace(reading, ahead=parse_count(ahead)).load_boards()
        if self.as_of is None:
            return boards
        from attainable._boards import Boards
        from attainable.records._fitting import cut_boards
        from attainable.records._spans import Span

        as_of = Span.parse_cut(self.as_of, "--as-of", reading.date_order)
        return Boards(cut_boards(boards, as_of), boards.notes, boards.reading)

    def prepare_models(self, reading: InputOptions, fit_count: int) -> "dict[str, Settings]":
        """Configure JAX for `fit_count` fits, and return the settings of each `--model` by name."""
        configure(self.device or select_platform(fit_count), distributed=self.distributed)
        from attainable.records._settings import Settings, build_comparison

        ahead, until = select_horizon(self.context, reading.ahead, self.until)
        horizon = parse_horizon(ahead if parse_count(ahead) is None else None, until, reading.date_order)
        options: dict[str, Any] = {"prior": self._resolve_prior(), "seed": self.seed, "until": horizon}
        options |= {} if self.draws is None else {"draws": self.draws}
        if names := self._list_models():
            return build_comparison({name: load_model(self.context, name) for name in names}, **options)
        settings = Settings.from_options(**options)
        return {settings.model.name: settings}

    def run_job(self, job: "Job", boards: "Boards", writers: Mapping[str, "FileWriter"]) -> "Fit":
        from attainable.records import Fit

        with output.show_progress(len(job)) as progress:
            if self.out is None:
                return Fit(job.fit_boards(keep_draws=False, progress=progress))
            from attainable.files.fits import run_and_save_job

            models = self._list_models()
            options = get_option_values(self.context)
            options["model"] = models if len(models) > 1 else (models or [job.settings.model.name])[0]
            origin = {"command": output.get_command_line(), "options": options, "reading": boards.reading}
            return run_and_save_job(self.out, job, origin, writers, self.overwrite, progress)

    def print_footer(self, model_name: str, fit: "Fit") -> None:
        location = f" Results are in {self.out}." if self.out else ""
        output.print_stdout(f"Sampled the {model_name} model on {fit.device}.{location}")

    def _list_models(self) -> list[str]:
        """A value may list names, separated by commas, unless it names a file."""
        values = self.model or []
        return [name.strip() for value in values for name in ([value] if ":" in value else value.split(","))]

    def _resolve_prior(self) -> str | Path | None:
        from attainable.records._prior import BUILTIN_PRIORS

        if self.prior is None or self.prior in BUILTIN_PRIORS:
            return self.prior
        return resolve_config_path(self.context, "prior", Path(self.prior).expanduser())


def get_single_model(settings_by_model: "Mapping[str, Settings]") -> "tuple[str, Settings]":
    if len(settings_by_model) > 1:
        raise InputError("This command takes one --model. To compare several, use backtest.")
    return next(iter(settings_by_model.items()))


def select_horizon(context: typer.Context, ahead: Any, until: str | None) -> tuple[Any, str | None]:
    """Return at most one of the two options. The command line overrides a config file."""
    if ahead is None or until is None:
        return ahead, until
    if is_from_config(context, "ahead") == is_from_config(context, "until"):
        raise InputError("A forecast has one horizon. Give --ahead or --until, not both.")
    return (None, until) if is_from_config(context, "ahead") else (ahead, None)


def parse_horizon(ahead: str | None, until: str | None, date_order: Any) -> "Span | None":
    from attainable.records._spans import Span

    if ahead is not None:
        return Span.from_value(ahead, "--ahead", date_order)
    return None if until is None else Span.from_value(until, "--until", date_order)


def load_model(context: typer.Context, name: str) -> "str | RecordModel":
    """Return `name`, or the model that it refers to if it has the form FILE.py:NAME."""
    if (reference := resolve_code_reference(context, "model", name)) is None:
        return name
    model = reference.load_namespace()[reference.name]
    try:
        return model() if isinstance(model, type) else model
    except TypeError as error:
        raise InputError(f"Cannot create the model {name}: {error}. Define an instance, and give its name.") from error


def describe_run(model_name: str, fit: "Fit") -> dict[str, Any]:
    """Return the first fields of a command's JSON."""
    return {"model": model_name, "seed": fit.settings.seed, "device": fit.device}
