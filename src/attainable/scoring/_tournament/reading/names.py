"""The names of forecasters, questions and options: which spellings are the same, and which are too similar."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import pandas as pd
from jaxtyping import Int

from attainable._tables import normalize_name, raise_on_invalid_cell
from attainable._util.errors import InputError, suggest_name
from attainable._util.formatting import format_list


def normalize_labels(labels: Sequence[str] | pd.Series) -> pd.Series:
    """Remove the differences that a reader cannot see, and the `.0` that a spreadsheet adds to a whole number."""
    text = pd.Series(labels, dtype="str").fillna("").reset_index(drop=True)
    if (needs_change := text.str.contains(r"[^ -~]|^ | $|  |\.0+$").to_numpy()).any():
        changed = text[needs_change].str.normalize("NFC").str.replace("[\u200b\ufeff]", "", regex=True)
        changed = changed.str.replace("[\\s\xa0\u202f]+", " ", regex=True).str.strip()
        text[needs_change] = changed.str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)
    return text


def factorize_names(column: pd.Series, *, ignore_case: bool = False) -> tuple[Int[np.ndarray, " row"], list[str]]:
    """Each row's index among the column's distinct normalized labels, in order of appearance. A blank is ''.

    With `ignore_case`, which is for options and outcomes, surrounding quotes are also removed.
    """
    codes, distinct_values = pd.factorize(
        column.astype("str") if column.dtype == object else column, use_na_sentinel=False
    )
    labels = normalize_labels(pd.Series(distinct_values).astype("str"))
    merged_codes, names = pd.factorize(labels.str.lower().str.strip("'\"") if ignore_case else labels)
    return merged_codes[codes], names.to_numpy().tolist()


def factorize_required_names(column: pd.Series, noun: str) -> tuple[Int[np.ndarray, " row"], list[str]]:
    """`factorize_names` for a column that must have no blank cell."""
    codes, names = factorize_names(column)
    if "" in names:
        raise_on_invalid_cell(
            column.astype("str").fillna(""), codes == names.index(""), f"names no {noun}. Fill it in."
        )
    return codes, names


def fold_names(names: Sequence[str] | pd.Series) -> pd.Series:
    """Remove case, accents, whitespace and closing punctuation. Other symbols stay, so `<5` and `>5` differ."""
    text = normalize_labels(names)
    if not (is_ascii := text.str.isascii().to_numpy()).all():
        text[~is_ascii] = text[~is_ascii].str.normalize("NFKD").str.replace("[\u0300-\u036f]", "", regex=True)
    return text.str.lower().str.replace(" ", "").str.rstrip(".,;:!?")


def find_common_prefix(names: Sequence[str]) -> str:
    return "".join(
        letters[0] for letters in takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    )


def validate_distinct_names(names: Sequence[str], noun: str, source: str) -> None:
    """Raise if two names may be spellings of one: it is ambiguous whether they should be merged."""
    keys = fold_names(names)
    is_repeated = keys.duplicated(keep=False) & (keys != "")
    if is_repeated.any():
        distinct_values = [names[index] for index in np.flatnonzero(keys == keys[is_repeated].iloc[0]).tolist()]
        raise InputError(
            f"{source}: the {noun}s {format_list(distinct_values)} have nearly the same name. "
            f"If they are one {noun}, spell it one way. Otherwise make the names differ more."
        )


def resolve_included_names(included_names: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    """The forecasters that `--include` means. Like columns, they match whatever their case and spacing."""
    resolved: list[str] = []
    for name in normalize_labels(included_names):
        key = normalize_name(name)
        matches = [name] if name in names else [other for other in names if normalize_name(other) == key != ""]
        if len(matches) != 1:
            raise InputError(f"--include names {name!r}, who is not a forecaster. {suggest_name(name, names)}")
        resolved += matches
    return tuple(resolved)
