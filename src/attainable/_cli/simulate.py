"""`attainable simulate`."""

from pathlib import Path
from typing import Annotated

from attainable._cli import output
from attainable._cli.config import ConfigOption
from attainable._cli.options import JsonOption, OverwriteOption, SeedOption, make_option
from attainable._util.atomic import validate_output_path, write_atomically
from attainable._util.errors import InputError
from attainable._util.formatting import format_count


def run_simulate(
    out: Annotated[Path, make_option("--out FILE", "Where to write the boards, as CSV or, by that suffix, Parquet.")],
    boards: Annotated[int, make_option("--boards N", "How many boards.")] = 8,
    min_submissions: Annotated[
        int | None, make_option("--fewest N", "The fewest submissions that a board may have; 50 by default.")
    ] = None,
    max_submissions: Annotated[
        int | None, make_option("--most N", "The most submissions that a board may have; 5,000 by default.")
    ] = None,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Write boards from the stationary model, with their true parameters beside them."""
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"Cannot infer the format of {out}. End its name in .csv or .parquet.")
    validate_output_path(out, overwrite)
    import pyarrow as pa
    from pyarrow import csv

    from attainable._boards import simulation

    if max_submissions is None:
        max_submissions = max(simulation.DEFAULT_SUBMISSIONS[1], min_submissions or 0)
    if min_submissions is None:
        min_submissions = min(simulation.DEFAULT_SUBMISSIONS[0], max_submissions)
    result = simulation.simulate(boards, submissions=(min_submissions, max_submissions), seed=seed)
    frame = result.to_frame()
    with write_atomically(out) as temporary_path:
        if out.suffix.lower() == ".parquet":
            frame.to_parquet(temporary_path, index=False)
        else:  # ten times as fast as pandas
            table = pa.Table.from_pandas(frame.astype({"time": "M8[s]"}))
            csv.write_csv(table, temporary_path, csv.WriteOptions(quoting_style="none", quoting_header="none"))
    if json:
        output.print_json({"boards": result.truth.reset_index().to_dict("records")})
    else:
        output.print_stdout(f"Wrote {len(frame):,} submissions on {format_count(boards, 'board')} to {out}.")
