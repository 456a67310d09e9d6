"""Learned priors on disk. `Prior.load` reads them."""

import os
import re
from pathlib import Path

from attainable._util.atomic import validate_output_path, write_atomically
from attainable._util.strict_json import dump_strict_json
from attainable.records._prior import Prior

_LIST_OVER_LINES = re.compile(r"\[\n([^][{}]*)\n *\]")


def save_prior(prior: Prior, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a prior as JSON that a person can read, with each list on one line."""
    validate_output_path(Path(path), overwrite)
    text = _LIST_OVER_LINES.sub(
        lambda match: f"[{' '.join(match[1].split())}]", dump_strict_json(prior.to_dict(), indent=2)
    )
    with write_atomically(Path(path), overwrite=overwrite) as temporary_path:
        temporary_path.write_text(text + "\n")
