"""Loading the tables, and recognising the exports of Metaculus and the Good Judgment Project."""

import os
import string
import zipfile
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from attainable._tables import (
    RowFilter,
    TableSource,
    factorize_rows,
    find_blank_cells,
    find_first_column,
    get_source_name,
    load_table,
    match_columns,
    normalize_name,
    parse_numbers,
)
from attainable._tables.layout import SeveralTablesError
from attainable._util.atomic import protect_input
from attainable._util.errors import InputError
from attainable.scoring._tournament.reading.cells import format_list_cells
from attainable.scoring._tournament.reading.names import fold_names
from attainable.scoring._tournament.reading.options import ColumnPatterns, TableOptions
from attainable.scoring._tournament.reading.question_table import has_column

_METACULUS_FORECAST_FILE, _METACULUS_QUESTION_FILE = "forecast_data.csv", "question_data.csv"
_METACULUS_FORECAST_PATTERN = "probabilityyes(percategory)?|continuouscdf"
_GJP_COLUMNS = {"ifpid", "userid", "answeroption", "value"}
_GJP_WITHDRAWAL = 4  # the value of fcast_type


class InputTables(NamedTuple):
    """The forecasts, the separate table of questions if there is one, and the options for reading both."""

    rows: RowFilter
    questions: pd.DataFrame | None
    options: TableOptions


def load_tables(
    source: TableSource,
    question_source: TableSource | None,
    options: TableOptions,
    sheet: str | None,
    decimal: str | None,
) -> InputTables:
    members = _list_zip_members(Path(source)) if isinstance(source, str | os.PathLike) else {}
    rows = RowFilter(load_table(source, sheet=sheet or members.get(_METACULUS_FORECAST_FILE), decimal=decimal))
    column_keys = set(map(normalize_name, rows.frame))
    is_metaculus = "questionid" in column_keys and len(match_columns(rows.frame, _METACULUS_FORECAST_PATTERN)) > 1

    questions, question_sheet = None, None
    if is_metaculus and question_source is None and isinstance(source, str | os.PathLike):
        sibling = Path(source).with_name(_METACULUS_QUESTION_FILE)
        if _METACULUS_QUESTION_FILE in members:
            question_source, question_sheet = source, members[_METACULUS_QUESTION_FILE]
        elif Path(source).name == _METACULUS_FORECAST_FILE and sibling.is_file():
            protect_input(question_source := sibling)
            rows.notes.append(f"The questions were read from {sibling.name}, in the same directory.")
    if question_source is not None:
        try:
            question_rows = RowFilter(load_table(question_source, sheet=question_sheet, decimal=decimal))
        except SeveralTablesError as error:
            question_sheet = _choose_question_sheet(error, source, sheet)
            question_rows = RowFilter(load_table(question_source, sheet=question_sheet, decimal=decimal))
            rows.notes.append(f"The questions were read from {question_sheet!r}, in the same file.")
        questions = question_rows.frame
        rows.notes.extend(question_rows.notes)

    if not is_metaculus:
        questions, options = _transpose_outcome_row(rows, questions, options)
    if options.updates and not options.time:
        options = replace(options, time=find_first_column(rows.frame, options.patterns.time))
    tables = InputTables(rows, questions, options)
    if options.option_sets:
        return tables
    if is_metaculus:
        return _adapt_metaculus(tables)
    return _adapt_gjp(tables) if column_keys >= _GJP_COLUMNS else tables


def _choose_question_sheet(error: SeveralTablesError, source: TableSource, sheet: str | None) -> str:
    """The only other table, if the forecasts are in the same file."""
    other_sheets = [name for name in error.tables if name != sheet]
    if isinstance(source, str | os.PathLike) and os.path.samefile(source, error.source) and len(other_sheets) == 1:
        return other_sheets[0]
    raise SeveralTablesError(error.source, error.tables, "Save the one for --questions in a file of its own.") from None


def _transpose_outcome_row(
    rows: RowFilter, questions: pd.DataFrame | None, options: TableOptions
) -> tuple[pd.DataFrame | None, TableOptions]:
    """Outcomes may be one more row of a table that has a row for each person, or the only row of a second table."""
    frame = rows.frame
    if questions is None and len(options.outcome) == 1 and not has_column(frame, options.outcome[0]):
        is_outcome = (fold_names(frame.iloc[:, 0].astype("str")) == fold_names(options.outcome)[0]).to_numpy()
        if is_outcome.sum() != 1:
            return None, options
        outcome_row = frame[is_outcome].iloc[:, 1:]
        rows.drop_rows(is_outcome, "it holds the outcomes")
    elif questions is not None and len(questions) == 1 and not options.outcome and not options.question:
        if not all(has_column(frame, name) for name in questions) or match_columns(questions, options.patterns.outcome):
            return questions, options
        outcome_row = questions
    else:
        return questions, options
    cells = outcome_row.iloc[0].dropna().astype("str")
    questions = pd.DataFrame({"question": cells.index, "outcome": cells.array}, outcome_row.index.repeat(len(cells)))
    questions.attrs = outcome_row.attrs
    return questions, replace(options, outcome=())


def _list_zip_members(path: Path) -> dict[str, str]:
    """The members of an archive by their base names. `load_table` reports a file that cannot be read."""
    if path.suffix.lower() != ".zip":
        return {}
    try:
        with zipfile.ZipFile(path) as archive:
            return {PurePosixPath(name).name: name for name in archive.namelist()}
    except (OSError, zipfile.BadZipFile):
        return {}


def _adapt_metaculus(tables: InputTables) -> InputTables:
    """Both the site's download, which has two files, and the single table of its bot tournaments."""
    rows, questions, options = tables
    rows.notes.append("Read as a Metaculus export.")
    if count_column := find_first_column(rows.frame, "forecastercount"):
        is_aggregate = ~find_blank_cells(rows.frame[count_column])
        if is_aggregate.all():
            rows.notes.append("The export holds only community aggregates, so they are scored as forecasters.")
        else:
            rows.drop_rows(is_aggregate, "it is a community aggregate")
    frame = rows.frame
    if questions is None and not (options.outcome or match_columns(frame, options.patterns.outcome)):
        raise InputError(
            f"{get_source_name(frame)} has no resolutions. Give {_METACULUS_QUESTION_FILE} with --questions."
        )
    if not options.forecast:  # each row fills the one column that fits its question's type
        names = match_columns(frame, _METACULUS_FORECAST_PATTERN)
        cells, *other_columns = (format_list_cells(frame[name]).astype("str") for name in names)
        for column in other_columns:
            cells = cells.mask(find_blank_cells(cells), column)
        rows.frame = frame.assign(**{" or ".join(names): cells})
        options = replace(options, forecast=(" or ".join(names),))

    question = match_columns(frame, "questionid")[0]
    time = options.time or find_first_column(frame, "forecasttimestamp", "starttime")
    open_pattern = options.patterns.open_time
    if creation_column := find_first_column(frame, "createdat"):
        # It is when the question was created in some versions of the export, and the forecast in others.
        if factorize_rows(frame, [question, creation_column]).max() > factorize_rows(frame, [question]).max():
            time = time or creation_column
        elif not any(match_columns(table, open_pattern) for table in (frame, questions) if table is not None):
            open_pattern = "createdat"
    forecaster = find_first_column(frame, "forecaster(username|anonymized)?", "username", "(forecaster|author|user)id")
    options = replace(
        options,
        question=options.question or (question,),
        forecaster=options.forecaster or forecaster,
        time=time,
        is_export=True,
        patterns=ColumnPatterns(options="options|mcoptions(all)?", open_time=open_pattern),
    )
    return InputTables(rows, questions, options)


def _adapt_gjp(tables: InputTables) -> InputTables:
    """The survey forecasts of 2011 to 2015, whose questions are in `ifps.csv`."""
    rows, questions, options = tables
    rows.notes.append("Read as Good Judgment Project survey forecasts.")
    columns = {normalize_name(name): name for name in rows.frame}
    rows.drop_rows(find_blank_cells(rows.frame[columns["userid"]]), "it has no user")
    time = options.time or columns.get("timestamp") or columns.get("fcastdate")
    if time and "fcasttype" in columns:
        is_withdrawal = parse_numbers(rows.frame[columns["fcasttype"]]) == _GJP_WITHDRAWAL
        rows.frame = rows.frame.assign(end_time=rows.frame[time].where(is_withdrawal))
    if questions is not None:
        if type_column := find_first_column(questions, "qtype"):
            is_ordered = parse_numbers(questions[type_column]) == 6
            questions = questions.assign(question_type=np.where(is_ordered, "ordered", "multiple_choice"))
        if count_column := find_first_column(questions, "nopts"):
            counts = np.nan_to_num(parse_numbers(questions[count_column])).astype(int)
            questions = questions.assign(option_letters=[";".join(string.ascii_lowercase[:count]) for count in counts])
    options = replace(
        options,
        question=options.question or (columns["ifpid"],),
        forecaster=options.forecaster or columns["userid"],
        option=options.option or columns["answeroption"],
        forecast=options.forecast or (columns["value"],),
        time=time,
        date_order=options.date_order or "mdy",
        is_export=True,
        patterns=ColumnPatterns(
            options="optionletters",
            open_time="datestart|opentime",
            close_time="dateclosed|closetime",
            scheduled_close_time="datetoclose",
        ),
    )
    return InputTables(rows, questions, options)
