"""From cells to submissions. A submission is one forecaster's probabilities for one question at one time."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from attainable._tables import collapse_groups, find_column, raise_on_invalid_cell
from attainable._util.errors import InputError
from attainable.scoring._tournament.reading.cells import (
    MAX_OPTION_COUNT,
    format_list_cells,
    has_list_cells,
    parse_label_lists,
    parse_probabilities,
    parse_probability_lists,
)
from attainable.scoring._tournament.reading.layouts import Layout
from attainable.scoring._tournament.reading.names import factorize_names, find_common_prefix, normalize_labels
from attainable.scoring._tournament.reading.options import TableOptions


class OptionTable(NamedTuple):
    """The options, or thresholds, of all questions, end to end. A binary question has one, with a blank label.

    Attributes:
        counts: The number of options of each question.
        label_index: Each option's index in `labels`.
        labels: Normalized, in lower case.
        aliases: Other spellings of labels that an outcome may use.
        row_option_index: In a table with a row for each option, the option of each row.
        is_order_given: False if the options are merely in order of first appearance.
    """

    counts: Int[np.ndarray, " question"]
    label_index: Int[np.ndarray, " option"]
    labels: list[str]
    aliases: Sequence[tuple[str, str]] = ()
    row_option_index: Int[np.ndarray, " row"] | None = None
    is_order_given: bool = True

    @property
    def starts(self) -> Int[np.ndarray, " question"]:
        return self.counts.cumsum() - self.counts

    @property
    def question_index(self) -> Int[np.ndarray, " option"]:
        return np.arange(len(self.counts)).repeat(self.counts)

    def get_labels(self, question_index: int) -> list[str]:
        return [self.labels[index] for index in self.label_index[self.question_index == question_index]]


class Submissions(NamedTuple):
    """Submission `i` has a value for each option of its question, from `values[starts[i]]` on. NaN marks a gap."""

    row_index: Int[np.ndarray, " submission"]
    forecaster_index: Int[np.ndarray, " submission"]
    question_index: Int[np.ndarray, " submission"]
    starts: Int[np.ndarray, " submission"]
    values: Float[np.ndarray, " value"]


def read_submissions(
    layout: Layout, times: Float[np.ndarray, " row"] | None, options: TableOptions
) -> tuple[Submissions, OptionTable]:
    columns = layout.frame[layout.value_columns]
    if len(layout.value_columns) == 1 and has_list_cells(cells := format_list_cells(columns.iloc[:, 0])):
        return _read_lists(layout, cells, options)
    probabilities = parse_probabilities(columns, layout.forecaster_index, options.percent)
    if options.option:
        return _read_option_rows(layout, probabilities, times, options)

    names = layout.value_columns[: len(options.option_sets[0])] if options.option_sets else [""]
    forecasts = probabilities.reshape(len(probabilities), -1, len(names))
    is_present = ~np.isnan(forecasts).all(axis=2)
    forecaster_index, question_index = (
        np.broadcast_to(index, probabilities.shape)[:, :: len(names)][is_present]
        for index in (layout.forecaster_index, layout.question_index)
    )
    starts = np.arange(len(question_index)) * len(names)
    submissions = Submissions(
        is_present.nonzero()[0], forecaster_index, question_index, starts, forecasts[is_present].ravel()
    )
    labels, question_count = normalize_labels(names).str.lower().tolist(), len(layout.questions.names)
    label_index = np.tile(np.arange(len(names)), question_count)
    aliases = list(zip(_remove_common_affixes(labels), labels, strict=True)) if options.option_sets else []
    return submissions, OptionTable(np.full(question_count, len(names)), label_index, labels, aliases)


def _remove_common_affixes(labels: list[str]) -> list[str]:
    """From `p_home` and `p_away` to `home` and `away`."""
    start, end = len(find_common_prefix(labels)), len(find_common_prefix([label[::-1] for label in labels]))
    return [label[start : len(label) - end] for label in labels]


def _read_listed_options(layout: Layout, options: TableOptions) -> list[Sequence[str]]:
    """The labels in the `options` column. A question that has none gets an empty list."""
    column = layout.questions.find_column(options.patterns.options)
    if column is None:
        return [[]] * len(layout.questions.names)
    column = column._replace(cells=format_list_cells(column.cells))
    return parse_label_lists(column.collapse_rows(len(layout.questions.names), "list of options"))


def _read_lists(layout: Layout, cells: pd.Series, options: TableOptions) -> tuple[Submissions, OptionTable]:
    """Each cell holds a whole forecast."""
    row_forecasters = np.broadcast_to(layout.forecaster_index[:, 0], len(cells))
    row_questions = np.broadcast_to(layout.question_index[:, 0], len(cells))
    values, lengths = parse_probability_lists(cells, row_forecasters, options.percent)
    problem = "has a different number of probabilities than an earlier forecast of this question."
    counts = collapse_groups(cells, np.where(lengths > 0, lengths, np.nan), row_questions, problem)
    label_lists = _read_listed_options(layout, options)
    listed_counts = np.array(list(map(len, label_lists)))
    is_mismatched = (lengths > 1) & (listed_counts[row_questions] > 0) & (lengths != listed_counts[row_questions])
    raise_on_invalid_cell(cells, is_mismatched, "does not have one probability for each option of its question.")
    counts = np.where(np.isnan(counts), np.maximum(listed_counts, 1), counts).astype(int)
    padded_lists = (
        labels if len(labels) == count else [""] * count for labels, count in zip(label_lists, counts, strict=True)
    )
    label_index, labels = factorize_names(
        pd.Series(list(chain.from_iterable(padded_lists)), dtype="str"), ignore_case=True
    )
    rows = np.flatnonzero(lengths)
    submissions = Submissions(
        rows, row_forecasters[rows], row_questions[rows], (lengths.cumsum() - lengths)[rows], values
    )
    return submissions, OptionTable(counts, label_index, labels)


def _read_option_rows(
    layout: Layout,
    probabilities: Float[np.ndarray, "row column"],
    times: Float[np.ndarray, " row"] | None,
    options: TableOptions,
) -> tuple[Submissions, OptionTable]:
    """Each row holds one option's probability. Rows with the same forecaster, question and time form a submission."""
    option_table = _index_options(layout, options)
    assert option_table.row_option_index is not None
    rows, columns = np.nonzero(~np.isnan(probabilities))
    cells = pd.DataFrame(
        {
            "forecaster": np.broadcast_to(layout.forecaster_index, probabilities.shape)[rows, columns],
            "question": layout.question_index[rows, 0],
            "time": 0 if times is None else times[rows],
            "option": option_table.row_option_index[rows],
        }
    )
    # A repeated option starts another submission with the same time.
    cells["repeat"] = cells.groupby(["forecaster", "time", "option"], sort=False).cumcount()
    submission_index = cells.groupby(["forecaster", "question", "time", "repeat"], sort=False).ngroup().to_numpy()
    first_cells = np.unique(submission_index, return_index=True)[1]
    forecaster_index, question_index = (cells[name].to_numpy()[first_cells] for name in ("forecaster", "question"))
    counts = option_table.counts[question_index]
    starts, values = counts.cumsum() - counts, np.full(counts.sum(), np.nan)
    positions = cells["option"].to_numpy() - option_table.starts[cells["question"]]
    values[starts[submission_index] + positions] = probabilities[rows, columns]
    return Submissions(rows[first_cells], forecaster_index, question_index, starts, values), option_table


def _index_options(layout: Layout, options: TableOptions) -> OptionTable:
    """The options of a question are those of its `options` cell, or else those that occur in its rows."""
    column = layout.frame[find_column(layout.frame, str(options.option))]
    row_questions, label_lists = layout.question_index[:, 0], _read_listed_options(layout, options)
    listed_counts = np.array(list(map(len, label_lists)))
    listed_labels = pd.Series(list(chain.from_iterable(label_lists)), dtype="str")
    label_codes, labels = factorize_names(pd.concat([listed_labels, column.astype("str")]), ignore_case=True)
    question_index = np.r_[np.arange(len(label_lists)).repeat(listed_counts), row_questions]
    pair_codes, pairs = pd.factorize(question_index * len(labels) + label_codes)
    is_unlisted = (pair_codes[len(listed_labels) :] > pair_codes[: len(listed_labels)].max(initial=-1)) & (
        listed_counts[row_questions] > 0
    )
    raise_on_invalid_cell(column, is_unlisted, "is not among the options of its question. Spell it as they do.")

    option_questions, label_index = np.divmod(pairs, len(labels))
    counts = np.bincount(option_questions, minlength=len(label_lists))
    if counts.max() > MAX_OPTION_COUNT:
        raise InputError(
            f"A question has more than {MAX_OPTION_COUNT:,} options in the column {column.name!r}. Check --option."
        )
    # Numbers and single letters have a natural order, which does not depend on the order of the rows.
    letter_ranks = [ord(label) if len(label) == 1 else np.nan for label in labels]
    ranks = pd.to_numeric(pd.Series(labels), errors="coerce").fillna(pd.Series(letter_ranks)).to_numpy()[label_index]
    is_sortable = (np.bincount(option_questions, np.isnan(ranks), len(counts)) == 0) & (listed_counts == 0)
    order = np.lexsort((np.where(is_sortable[option_questions], ranks, 0), option_questions))
    row_option_index = order.argsort()[pair_codes[len(listed_labels) :]]
    is_order_given = bool((is_sortable | (listed_counts > 0) | (counts <= 2)).all())
    return OptionTable(counts, label_index[order], labels, (), row_option_index, is_order_given)
