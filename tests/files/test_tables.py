import csv
import io
import re

import pytest
from structlog.testing import capture_logs

from streamnb.errors import StreamNBError
from streamnb.files import lines, rows
from streamnb.files.formats import read_chunks
from streamnb.files.lines import Source
from streamnb.files.tables import TableOptions
from streamnb.settings.load import Settings

SETTINGS = {"fields": {"text": "text", "unit_price": "number"}}
HEADER = ["id", "text", "unit_price", "label"]
ROWS = [
    ["1", 'a "prize"; now, café', "1900.5", "spam"],
    ["2", "it's two\nlines", "-12.25", "ham"],
    ["3", "plain", "", ""],
]
EVENTS = [
    {"id": "1", "text": 'a "prize"; now, café', "unit_price": 1900.5, "label": "spam"},
    {"id": "2", "text": "it's two\nlines", "unit_price": -12.25, "label": "ham"},
    {"id": "3", "text": "plain", "unit_price": None, "label": ""},
]


def table(body=ROWS, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *body])
    return text.getvalue()


def read(content, settings=SETTINGS, name="events.csv", **options):
    """The events by line, and the problems by line."""
    content = content if isinstance(content, bytes) else content.encode()
    source = Source(name, io.BufferedReader(io.BytesIO(content)), len(content))
    events, problems = {}, {}
    for chunk in read_chunks(source, settings and Settings.model_validate(settings), TableOptions(**options)):
        events.update(zip(chunk.records.offsets.tolist(), chunk.objects, strict=True))
        problems.update({line: str(problem) for line, problem in chunk.problems.items()})
    return events, problems


def prices(*cells, delimiter=";", **options):
    events, _ = read(table([["1", "a", cell, "x"] for cell in cells], delimiter=delimiter), **options)
    return [event["unit_price"] for event in events.values()]


SAVED = {
    "plain": table(),
    "marked": table().encode("utf-8-sig"),
    "semicolons": table(delimiter=";"),
    "tabs": table(delimiter="\t"),
    "bars": table(delimiter="|"),
    "old mac": table().replace("\r\n", "\r"),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "single quotes": table(quoting=csv.QUOTE_ALL, quotechar="'"),
    "backslashes": table(quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"),
    "excel's hint": "sep=;\n" + table(delimiter=";"),
    "titled": "Export of 2 May; text only\n\nBy,me\n" + table(),
    "header in words": table(header=["ID", " Text", "Unit price ", "LABEL"]),
    "empty rows": table([ROWS[0], [], ["  "], [""] * 4, *ROWS[1:], [""] * 4]),
    "trailing delimiter": table([[*row, ""] for row in ROWS], [*HEADER, ""]),
    "index column": table([[str(n), *row] for n, row in enumerate(ROWS)], ["", *HEADER]),
    "two files joined": table(ROWS[:1]) + table(ROWS[1:]),
    "ids from pandas": table([[row[0] + ".0", *row[1:]] for row in ROWS]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_gives_the_same_events(form):
    events, problems = read(SAVED[form])
    assert (list(events.values()), problems) == (EVENTS, {})


@pytest.mark.parametrize("form", ["plain", "semicolons", "excel's hint", "titled", "index column"])
def test_the_header_is_found_without_settings(form):
    assert list(read(SAVED[form], None)[0].values()) == [dict(zip(HEADER, row, strict=True)) for row in ROWS]


@pytest.mark.parametrize("block_bytes", [1, 7, 50])
def test_a_cell_may_span_blocks_and_lines_keep_their_numbers(monkeypatch, block_bytes):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
    assert read(table()) == (dict(zip([2, 3, 5], EVENTS, strict=True)), {})


@pytest.mark.parametrize("clean_rows", [0, 500])
def test_quotes_are_plain_text_in_a_tab_separated_file_that_does_not_use_them(clean_rows):
    texts = ["fine"] * clean_rows + ['"Hello" she said', '"opened', "fine", 'a nail of 5"', '"never closed', "fine"]
    events, problems = read("label\ttext\n" + "".join(f"ham\t{text}\n" for text in texts), name="a.tsv")
    assert ([event["text"] for event in events.values()], problems) == (texts, {})


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (b"9,unquoted, comma,5,ham", "5 cells"),
        (b"9,short", "2 cells"),
        (b'9,"never closed,5,ham', "quoted cell"),
        (b"9,x" + "é".encode() * (3 << 20) + b",5,ham", "larger than"),
        (b"Total,,1888.25,", "a total"),
        (b"9," + b"x" * (5 << 20) + b",5,ham", "4 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_row_is_reported_by_line_and_spares_its_neighbours(bad, words):
    events, problems = read(table(ROWS[:1]).encode() + bad + b"\n" + table(ROWS[1:]).partition("\n")[2].encode())
    assert list(events.values()) == EVENTS
    assert [(line, words in problem) for line, problem in problems.items()] == [(3, True)]


@pytest.mark.parametrize("delimiter", ";\t|")
def test_commas_in_a_title_and_in_prose_are_not_the_delimiter(delimiter):
    texts = ["很快,好吃,味道足", "太慢了！", "不错，", "两个小时,凉了"] * 20
    body = [[f"m-{number}", text, "", "差评"] for number, text in enumerate(texts)]
    events, _ = read("Report, May\n\n" + table(body, delimiter=delimiter))
    assert [event["text"] for event in events.values()] == texts


def test_a_nul_is_part_of_its_cell():
    assert read("text,unit_price\nhello\0,5\n") == ({2: {"text": "hello\0", "unit_price": 5}}, {})


def test_rows_that_each_leave_a_quote_open_are_given_up_together():
    [found, rest] = rows.read_rows([b'a","b\n' * 1000], {"delimiter": ",", "strict": True})
    assert (found.cells, rest.cells, list(rest.problems)) == ([], [], [1, 2])
    assert "999 lines" in str(rest.problems[2])


@pytest.mark.parametrize(
    "cells",
    [
        ["1234,5", "-0,25", "1500"],
        ["1.234,5", "-0,25", "1.500"],
        ["1\N{NO-BREAK SPACE}234,5", "\N{MINUS SIGN}0,25", "1 500"],
        ["1,234.5", "-.25", "1,500"],
        ["1'234.50", "-2.5E-1", "1'500"],
        ["1,234.50", "(0.25)", "1,500"],
        ["1.234,50", "0,25-", "1.500"],
        ["１，２３４．５", "－０．２５", "１，５００"],
    ],
)
def test_a_column_shows_its_own_decimal_mark(cells):
    assert prices(*cells, "NA", "") == [1234.5, -0.25, 1500, None, None]


@pytest.mark.parametrize(
    ("cell", "number"),
    [(".5", 0.5), ("+3", 3), ("007", 7), ("2 ", 2), ("1e3", 1000), ("0", 0), ("null", None), ("true", "true")]
    + [(cell, cell) for cell in ("(-5)", "-5-", "(5", "5-10", "5,-", "E5", "10²")],
)
def test_a_number_does_not_depend_on_how_its_neighbours_are_written(cell, number):
    assert [prices(cell, other, delimiter=",")[0] for other in ("1", "", "NA", "1,234.5")] == [number] * 4


def test_one_column_settles_anothers_decimal_mark():
    settings = {"fields": {"a": "number", "b": "number"}}
    [event] = read("a;b\n1.500;2,5\n", settings)[0].values()
    assert (event["a"], event["b"]) == (1500, 2.5)


@pytest.mark.parametrize(("cell", "delimiter"), [("1.500", ";"), ("1,500", ";"), ("1,500", ","), ("(1,500)", ",")])
def test_an_ambiguous_number_stops_the_file_until_the_mark_is_given(cell, delimiter):
    with pytest.raises(
        StreamNBError, match=rf'(?s)events.csv:3: "{re.escape(cell)}" in column "unit_price".*--decimal'
    ):
        prices("7", cell, delimiter=delimiter)
    assert prices(cell, delimiter=delimiter, decimal="," if "," in cell else ".") == [-1.5 if "(" in cell else 1.5]


def test_a_point_is_decimal_where_commas_separate_cells():
    assert prices("1.500", delimiter=",") == [1.5]


def test_a_field_with_no_column_is_pointed_out():
    with capture_logs() as logs:
        read("text,price\nhello,5\n")
    assert [log["fields"] for log in logs] == [["unit_price"]]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("body,cost\nhello,5\n", 'Its columns are "body", "cost"'),
        (table().encode("utf-16"), "--encoding utf-16"),
        (b"PK\x03\x04....", "workbook"),
        ('[{"text": "a"},\n{"text": "b"}\n]', "one JSON array"),
        ('{\n  "text": "a"\n}', "many lines"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(content, words):
    with pytest.raises(StreamNBError) as raised:
        read(content)
    assert words in str(raised.value)


def test_a_spreadsheets_serial_dates_are_not_taken_for_seconds():
    settings = {"fields": {"text": "text"}, "event": {"time": "at"}, "model": {"half_life": "1d"}}
    with pytest.raises(StreamNBError, match="count of days"):
        read("text,at\nhello,45365.5\n", settings)


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_exports_joined_end_to_end_teach_no_header(quoting):
    events, problems = read(table(quoting=quoting).encode("utf-8-sig") * 2)
    assert (list(events.values()), problems) == (EVENTS * 2, {})


def test_a_category_cell_may_hold_a_json_list_of_texts():
    cells = ['["new", "mobile"]', "[]", "[0,5]", '["open']
    events, _ = read(table([[cell, "x"] for cell in cells], ["tags", "label"]), {"fields": {"tags": "category"}})
    assert [event["tags"] for event in events.values()] == [["new", "mobile"], [], *cells[2:]]


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("line_count", [30, 500])
def test_long_cells_of_many_lines_do_not_sway_the_choice_of_delimiter(delimiter, line_count):
    text = "Hello,\n" + '\tat line 3, in "main", it stops; see a|b\nit broke, again\n' * line_count + "Regards"
    events, problems = read(table([[str(n), text, "1", "ham"] for n in range(5)], delimiter=delimiter))
    assert ([event["text"] for event in events.values()], problems) == ([text] * 5, {})
