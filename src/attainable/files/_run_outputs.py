"""The files that an earlier run left in a results directory, which a run with `overwrite` replaces or removes."""

import json
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from attainable._util.atomic import translate_os_errors, validate_output_path, write_atomically
from attainable._util.format_header import FormatHeader

POSTERIOR_NAME, RUN_NAME = "posterior.nc", "run.json"
SUMMARY_NAME, FORECAST_NAME, RANKING_NAME, COMPARISON_NAME = (
    "summary.csv",
    "forecast.csv",
    "targets.csv",
    "comparison.csv",
)

_COMPARISON_FORMAT = FormatHeader("attainable comparison", 1, "a comparison", "Make one with backtest --out.")
_FIT_NAMES = (POSTERIOR_NAME, SUMMARY_NAME, FORECAST_NAME, RUN_NAME)
# run.json is data, so no other name in it is ever deleted.
_OUTPUT_NAMES = (RANKING_NAME, COMPARISON_NAME, "report.html", "backtest.csv", "track.csv", *_FIT_NAMES)


def validate_outputs(output_directory: Path, names: Collection[str], overwrite: bool) -> list[Path]:
    """Check that a run may write the files and subdirectories `names`, and return the earlier run's other files."""
    stale_paths = [
        path for path in _list_outputs(output_directory) if path.relative_to(output_directory).parts[0] not in names
    ]
    for path in [output_directory / name for name in names if name in _OUTPUT_NAMES] + stale_paths:
        validate_output_path(path, overwrite)
    return stale_paths


def remove_outputs(output_directory: Path, paths: Iterable[Path]) -> None:
    """Delete files, and each subdirectory that this leaves empty."""
    for path in paths:
        with translate_os_errors(path):
            path.unlink(missing_ok=True)
        if path.parent != output_directory:
            with suppress(OSError):
                path.parent.rmdir()


def write_comparison_manifest(output_directory: Path, names: list[str], subdirectories: list[str]) -> None:
    """Write the run.json of a comparison. Each model's subdirectory has its own, with the settings."""
    manifest = _COMPARISON_FORMAT.to_dict() | {"files": names, "subdirectories": subdirectories}
    with write_atomically(output_directory / RUN_NAME) as temporary_path:
        temporary_path.write_text(json.dumps(manifest, indent=2) + "\n")


def _list_outputs(directory: Path) -> list[Path]:
    """Return the files that the directory's run.json lists. A comparison lists a subdirectory for each model too."""
    try:
        run = json.loads((directory / RUN_NAME).read_bytes())
        if not run["format"].startswith("attainable "):
            return []
        # Version 1 has no list. Its commands wrote a report, and those with a cut wrote backtest.csv.
        implied_names = [*_FIT_NAMES, *["report.html"] * ("command" in run)]
        implied_names += ["backtest.csv"] * ("cut" in run.get("options", {}))
        paths = [directory / name for name in _OUTPUT_NAMES if name in run.get("files", implied_names)]
        subdirectories = [directory / name for name in run.get("subdirectories", ()) if re.fullmatch(r"\w+", name)]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return []
    return [path for each in subdirectories if not each.is_symlink() for path in _list_outputs(each)] + paths
