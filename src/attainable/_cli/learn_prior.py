"""`attainable learn-prior`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from attainable._cli import output
from attainable._cli.config import ConfigOption
from attainable._cli.options import (
    DeviceOption,
    JsonOption,
    OverwriteOption,
    SeedOption,
    make_option,
)
from attainable._cli.reading import InputOptions
from attainable._jax.runtime import configure
from attainable._util.atomic import validate_output_path


def run_learn_prior(
    reading: InputOptions,
    out: Annotated[Path, make_option("--out FILE", "Where to write the prior, as JSON.")],
    credit: Annotated[
        str | None, make_option("--credit TEXT", "Whom the boards came from, to store with the prior.")
    ] = None,
    seed: SeedOption = 0,
    device: DeviceOption = None,
    overwrite: OverwriteOption = False,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Learn a prior from finished boards, for use with `fit --prior`."""
    validate_output_path(out, overwrite)
    boards = reading.load_boards()
    configure(device or "cpu")  # each step of the training is too small for a GPU
    from attainable import records
    from attainable.files.priors import save_prior

    prior = records.learn_prior(boards, credit=credit, seed=seed)
    prior = replace(prior, about=prior.about | {"command": output.get_command_line()})
    save_prior(prior, out, overwrite=overwrite)
    if json:
        output.print_json(prior.to_dict())
    else:
        learned = f"{prior.about['forecasts']:,} forecasts of {prior.about['boards']:,} boards"
        output.print_stdout(f"Learned a prior from {learned}. Use it with: attainable fit FILE --prior {out}")
