import csv
import gzip
import io
import os
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from attainable import InputError
from attainable._boards import read
from attainable._tables import cells, limits, read_table, text_files


def make_zip(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def make_workbook(**sheets):
    content = io.BytesIO()
    with pd.ExcelWriter(content) as book:
        for name, frame in sheets.items():
            frame.to_excel(book, sheet_name=name, index=False, startrow=2)
    return content.getvalue()


def format_csv(frame, **options):
    return frame.to_csv(index=False, **options)


def format_json(frame, **options):
    return frame.to_json(orient="records", date_format="iso", force_ascii=False, **options)


def format_markdown(frame, template="| {} |", rule=":--", emphasis=""):
    rows = [
        list(frame),
        [rule] * frame.shape[1],
        *([f"{emphasis}{cell}{emphasis}" for cell in row] for row in frame.to_numpy()),
    ]
    return "".join(template.format(" | ".join(row)) + "\n" for row in rows)


FORMATTERS = {
    "markdown": format_markdown,
    "markdown without outer bars": lambda frame: format_markdown(frame, "{}", "---:"),
    "markdown in prose": lambda frame: (
        f"# Runs\n\nSo far, 30.\n\n{format_markdown(frame, emphasis='**')}\nUse a | b, 2.\n"
    ),
    "markdown with links": lambda frame: format_markdown(frame).replace("| 007", "| [007](https://example.com/7)"),
    "zipped markdown": lambda frame: make_zip(**{"a.md": format_markdown(frame)}),
    "terminal table": lambda frame: "+--+--+\n" + format_markdown(frame, rule="==") + "+--+--+\n",
    "bars": lambda frame: format_csv(frame, sep="|"),
    "plain": format_csv,
    "tabs": lambda frame: format_csv(frame, sep="\t"),
    "semicolons": lambda frame: format_csv(frame, sep=";", decimal=","),
    "separator hint": lambda frame: "sep=;\n" + format_csv(frame, sep=";"),
    "spaces": lambda frame: format_csv(frame).replace(",", ", "),
    "quoted": lambda frame: format_csv(frame, quoting=csv.QUOTE_ALL, decimal=","),
    "grouped thousands": lambda frame: format_csv(frame, float_format="{:,.2f}".format),
    "title and empty rows": lambda frame: "Our results, 2023\n\n" + format_csv(frame).replace("\n", "\n,,,\n\n", 3),
    "totals": lambda frame: format_csv(frame) + "Total,,28000,\n",
    "joined files": lambda frame: format_csv(frame[:9]) + format_csv(frame[9:]),
    "stray quote": lambda frame: format_csv(frame.assign(team="@")).replace("@", '""Big" team"') + " \n",
    "capitals": lambda frame: format_csv(frame.assign(direction="MIN").rename(columns=str.upper)),
    "index": lambda frame: frame.to_csv(),
    "reversed": lambda frame: format_csv(frame.iloc[::-1, ::-1]),
    "zip": lambda frame: make_zip(**{"a.csv": format_csv(frame), "__MACOSX/._a.csv": "x", "README.md": "x"}),
    "gzip": lambda frame: gzip.compress(format_csv(frame).encode()),
    "xlsx": lambda frame: make_workbook(notes=pd.DataFrame({"about": ["runs"]}), runs=frame),
    "parquet": lambda frame: frame.to_parquet(),
    "zipped parquet": lambda frame: make_zip(**{"a.parquet": frame.to_parquet()}),
    "json": format_json,
    "json lines": lambda frame: format_json(frame, lines=True),
    "json lines with gaps": lambda frame: format_json(frame, lines=True).replace("\n", "\n\n"),
}


@pytest.mark.parametrize("form", FORMATTERS)
def test_formats_give_same_boards(read_text, history, is_history, form):
    assert is_history(read_text(FORMATTERS[form](history)))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_encodings_and_line_endings_give_same_boards(read_text, history, is_history, encoding, line_end):
    boards = read_text(format_csv(history, lineterminator=line_end).encode(encoding))
    assert is_history(boards)
    assert any("cp1252" in note for note in boards.notes) == (encoding == "cp1252")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_encoding_is_detected_from_late_characters(read_text, encoding):
    text = "board,time,score\n" + f"{'a' * 100},1,0.5\n" * 12_000 + "Café Zürich,1,0.5\n" * 70
    assert read_text(text.encode(encoding), direction="min")[0].name == "Café Zürich"


@pytest.mark.parametrize("name", ["Модель", "α-β", "µ±σ²", "ÀÉÎÕÜ", "模型", "→★←", "Ωmega×Δ"])
@pytest.mark.parametrize("padding", ["", "0"])  # an even byte count is also valid UTF-16
def test_short_utf_8_file_is_never_read_as_code_page(read_text, name, padding):
    boards = read_text(f"board,time,score\n{name},1,0.5{padding}\n".encode(), direction="min")
    assert boards[0].name == name


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_ascii_text_in_utf_16_needs_no_byte_order_mark(read_text, encoding):
    assert read_text("board,time,score\nfirst,1,0.5\n".encode(encoding), direction="min")[0].name == "first"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("sample_size", range(400, 404))
def test_encoding_sample_may_end_inside_character(read_text, monkeypatch, encoding, sample_size):
    monkeypatch.setattr(text_files, "ENCODING_SAMPLE_BYTES", sample_size)
    text = "board,time,score\n" + "排行榜的模型名称,1,0.5\n" * 70
    assert read_text(text.encode(encoding), direction="min")[0].name == "排行榜的模型名称"


def test_long_column_is_converted_by_concurrent_threads(monkeypatch):
    monkeypatch.setattr(cells, "MIN_THREADED_ROWS", 4)
    monkeypatch.setattr(pa, "cpu_count", lambda: 2)
    barrier = threading.Barrier(2, timeout=10)

    def convert_together(part):
        barrier.wait()  # raises unless both parts are converted at once
        return part.cast(pa.int64())

    assert cells.map_chunks(pd.Series(list("12345")), convert_together).to_pylist() == [1, 2, 3, 4, 5]


def test_reader_converts_long_columns_outside_calling_thread(read_text, history, is_history, monkeypatch):
    thread_names = set()

    class RecordingPool(ThreadPoolExecutor):
        def __init__(self):
            super().__init__(initializer=lambda: thread_names.add(threading.current_thread().name))

    monkeypatch.setattr(cells, "MIN_THREADED_ROWS", 4)
    monkeypatch.setattr(cells, "ThreadPoolExecutor", RecordingPool)
    assert is_history(read_text(format_csv(history)))
    assert thread_names - {threading.current_thread().name}


def test_late_cell_in_other_format_is_parsed(read_text):
    text = "time,score\n" + "2021-01-01,0.5\n" * 300
    assert read_text(text + '13 Jan 2021,"0,75"\n', direction="max")[0].best == 0.75
    with pytest.raises(InputError, match="line 302, column 'score': 'high'"):
        read_text(text + "2021-01-02,high\n", direction="max")


def test_pipe_is_read(history, is_history):
    read_fd, write_fd = os.pipe()
    with open(read_fd), open(write_fd, "w", encoding="utf-8") as pipe:
        pipe.write(format_csv(history))
        pipe.close()
        assert is_history(read(f"/dev/fd/{read_fd}"))


def test_names_stay_text(read_text):
    names = ["<script>", "=1+1", "$x^$", "[red]", "../up", "模型", "Модель", "NA", "1.0", "1", "a,b", 'a"b', "a\nb"]
    frame = pd.DataFrame({"board": names, "time": 2020, "score": 0.5})
    assert [board.name for board in read_text(format_csv(frame), direction="min")] == sorted(names)


def test_nested_json_keys_become_columns(read_text):
    lines = [f'{{"step": {step}, "metrics": {{"auc": 0.{step}}}, "tags": [1]}}' for step in (5, 6)]
    assert read_text("\n".join(lines))[0].best == 0.6


@pytest.mark.parametrize(
    "pack", [make_workbook, lambda **frames: make_zip(**{k: format_csv(v) for k, v in frames.items()})]
)
def test_several_tables_need_sheet_option(read_text, history, is_history, pack):
    content = pack(old=history[:5], new=history)
    with pytest.raises(InputError, match=r"several tables.*'old', 'new'.*--sheet"):
        read_text(content)
    assert is_history(read_text(content, sheet="new"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("time,score\n", "no rows"),
        ("time  score\n1  0.5\n", "one column.*commas, tabs or semicolons"),
        ("1,0.5\n2,0.6\n", "no header"),
        ("time,score\n1,0.5\n\n2,high\n", r"runs.csv, line 4, column 'score': 'high' is not a number"),
        ('note,time,score\n"a\nb",1,0.5\nc,2,high\n', "line 4, column 'score'"),
        ("time,score\n1,0.5\n2,0.5\n3,0,6\n", "line 4: there are 3 fields"),
        ('time,score\n1,0.5\n2,"0.6\n3,0.7\n', "line 3: a quoted value does not end"),
        ("time,score,score\n1,0.5,0.6\n", "several candidate score columns"),
        ('{"time": 1, "score": 1}\n{"time": 2,\n', "line 2: this is not JSON"),
        ('```json\n[{"time": 1, "score": 1}]\n```', "line 1: this is not JSON"),
        ('{"runs": [{"time": 1, "score": 1}]}', "nested under 'runs'. Give an array"),
        ('{\n "time": {"0": 1},\n "score": {"0": 1}\n}', "nested under 'time'. Give an array"),
        ('[{"name": "a", "runs": [{"time": 1, "score": 1}]}]', "array 'runs' are not read as rows. Give an array"),
        ('[["time", "score"], [1, 0.5]]', "item 1: this is not an object. Give an array"),
        ("time,score\ntime,score\n", "no rows"),
        (bytes(range(256)) * 9, "not text"),
        (make_zip(a="time,score\n1,2\n")[:-30], "damaged"),
        (gzip.compress(b"time,score\n1,2\n")[:-9], "damaged"),
        (b"PAR1 and no more", "damaged"),
        (b"\xd0\xcf\x11\xe0", "old or password-protected workbook"),
    ],
)
def test_invalid_file_raises_input_error(read_text, content, message):
    with pytest.raises(InputError, match=message):
        read_text(content, direction="min")


def test_missing_file_or_directory_raises_input_error(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match=f"Cannot read {path}.*Check the path"):
            read(path)


@pytest.mark.parametrize(
    ("limit", "form"),
    [
        ("FILE_BYTES", "plain"),
        *(("UNPACKED_BYTES", form) for form in ("zip", "gzip", "parquet")),
        *(("ROWS", form) for form in ("plain", "gzip", "parquet", "json", "json lines", "xlsx")),
        *(("COLUMNS", form) for form in ("plain", "parquet", "json", "xlsx")),
        ("BOARDS", "plain"),
        ("WORKBOOK_BYTES", "xlsx"),
    ],
)
def test_input_past_limit_is_rejected(read_text, history, monkeypatch, limit, form):
    monkeypatch.setattr(limits, limit, lowered := getattr(limits, limit)._replace(maximum=1))
    with pytest.raises(InputError, match=f"exceeds the maximum of 1 {lowered.unit}"):
        read_text(FORMATTERS[form](history))


def test_sparse_sheet_is_rejected_before_allocation(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = "x"
    book.save(tmp_path / "sparse.xlsx")
    with pytest.raises(InputError, match="cells in a sheet"):
        read_table(tmp_path / "sparse.xlsx")


def test_markdown_table_is_selected_by_heading(read_text, history, is_history):
    text = f"## Old\n{format_markdown(history[:5])}\n## New\n\n{format_markdown(history)}"
    with pytest.raises(InputError, match=r"several tables.*'Old', 'New'.*--sheet"):
        read_text(text)
    assert is_history(read_text(text, sheet="New"))


@pytest.mark.parametrize(
    "content",
    [
        "".join(f'{{"score": 0.5, "a_rather_long_name_of_a_metric_{index}": 1}}\n' for index in range(30_000)),
        '{"score": 0.5}\n' * 80_000 + "".join(f'{{"key_{index}": 1}}\n' for index in range(5000)),
        ",".join(f"c{index}" for index in range(10_000)) + "\n" + "1," * 9999 + "1\n" + "1,x\n" * 50_000,
    ],
    ids=["a new key on each line", "late keys", "short rows"],
)
def test_sparse_text_table_is_rejected_before_allocation(read_text, content):
    with pytest.raises(InputError, match="exceeds the maximum of 20,000"):
        read_text(content)


@pytest.mark.parametrize("is_nested", [False, True])
def test_repeated_parquet_text_is_rejected_before_decoding(tmp_path, is_nested):
    text = pa.DictionaryArray.from_arrays([0] * 60_000, ["x" * 100_000])  # 6 GB
    table = pa.table({"note": pa.StructArray.from_arrays([text], ["text"]) if is_nested else text})
    pyarrow.parquet.write_table(table, tmp_path / "text.parquet", store_schema=False, write_statistics=False)
    with pytest.raises(InputError, match="bytes when decoded"):
        read_table(tmp_path / "text.parquet")


CELLS = st.text("ab1 é,;|\t\"'\n", min_size=1, max_size=5).filter(str.strip)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(CELLS, st.floats(0, 1).map(repr), CELLS), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_delimited_table_round_trips_through_csv_writer(tmp_path_factory, rows, separator, line_ending, quoting):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator=line_ending, quoting=quoting)
        writer.writerows([("name", "score", "note"), *rows])
    assert list(read_table(path).itertuples(index=False, name=None)) == rows


@settings(max_examples=80)
@given(st.sampled_from(["plain", "semicolons", "markdown", "json", "json lines"]), st.data())
def test_damaged_table_is_read_or_raises_input_error(tmp_path_factory, history, form, data):
    text, path = FORMATTERS[form](history[:4]), tmp_path_factory.getbasetemp() / "damaged.txt"
    start, length = data.draw(st.integers(0, len(text))), data.draw(st.sampled_from([0, 1, 9, 1000]))
    path.write_text(text[:start] + data.draw(st.text('"\n,|{[:-9e', max_size=2)) + text[start + length :], "utf-8")
    with suppress(InputError):
        assert 0 <= sum(map(len, read(path))) <= 4
