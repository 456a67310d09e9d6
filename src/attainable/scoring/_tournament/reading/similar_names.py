"""Detecting one person who would be paid twice under two spellings of a name."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from jaxtyping import Int

from attainable._util.errors import InputError
from attainable.scoring._tournament.reading.names import fold_names

_MIN_NAME_LENGTH = 4  # `Bo` and `Jo` are different names
_MAX_NAME_LENGTH = 64  # the keys of a name take memory quadratic in its length
_MAX_SPELLING_COUNT = 3  # more names that differ at one index are a series
_WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=\d)(?=\D)|(?<=\D)(?=\d)")
_SERIES_WORD = re.compile(r"\d+|.|[ivx]+")


def validate_similar_names(
    names: Sequence[str],
    forecaster_index: Int[np.ndarray, " submission"],
    question_index: Int[np.ndarray, " submission"],
    included_names: Sequence[str],
) -> None:
    """Raise if two forecasters have similar names and no question in common, unless one is in `included_names`."""
    included = set(included_names)
    pairs = [pair for pair in _find_similar_pairs(names) if included.isdisjoint(names[index] for index in pair)]
    if not pairs:
        return
    counts = np.bincount(forecaster_index, minlength=len(names))
    questions = np.split(question_index[forecaster_index.argsort(kind="stable")], counts.cumsum()[:-1])
    for first, second in pairs:
        if not np.isin(questions[first], questions[second]).any():
            raise InputError(
                f"The forecasters {names[first]!r} and {names[second]!r} have nearly the same name and no question "
                "in common, so one person may be paid twice. If they are one person, spell the name one way. "
                f"Otherwise give --include {names[second]!r}."
            )


def _find_similar_pairs(names: Sequence[str]) -> list[tuple[int, int]]:
    """The indices of names that differ by one edit or in word order. Hashing avoids comparing all pairs."""
    indices_by_key = defaultdict(list)
    for index, name in enumerate(fold_names([_WORD_BOUNDARY.sub("_", name) for name in names])):
        words = [word for word in name.split("_") if word]
        # `team 11` and `team 12`, or `model A` and `model B`, share no key.
        series = " ".join(filter(_SERIES_WORD.fullmatch, words))
        if words and len(name) <= _MAX_NAME_LENGTH:
            for key in {" ".join(sorted(words)), *_generate_edit_keys("".join(words))}:
                indices_by_key[f"{series}/{key}"].append(index)
    groups = (indices for indices in indices_by_key.values() if 1 < len(indices) <= _MAX_SPELLING_COUNT)
    return sorted({pair for indices in groups for pair in combinations(indices, 2)})


def _generate_edit_keys(text: str) -> Iterator[str]:
    """Two texts share a key if they differ by one insertion, substitution or transposition."""
    if len(text) + 1 >= _MIN_NAME_LENGTH:
        for index in range(len(text) + 1):
            yield f"{text[:index]}?{text[index:]}"
    if len(text) >= _MIN_NAME_LENGTH:
        for index in range(len(text)):
            yield f"{text[:index]}?{text[index + 1 :]}"
            yield f"{text[:index]}[{''.join(sorted(text[index : index + 2]))}]{text[index + 2 :]}"
