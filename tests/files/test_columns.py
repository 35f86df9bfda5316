"""Tables with repeated names, unnamed columns, another encoding, or dates in a local order."""

import pytest

from streamnb.errors import StreamNBError
from streamnb.files import lines
from tests.files.test_tables import EVENTS, HEADER, ROWS, SETTINGS, read, table


@pytest.mark.parametrize("block_bytes", [1, 7, 1 << 18])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "gb18030", "utf-8-sig"])
def test_a_table_in_a_named_encoding_gives_the_same_events(monkeypatch, encoding, block_bytes):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
    assert read(table().encode(encoding), encoding=encoding) == read(table())


@pytest.mark.parametrize("settings", [SETTINGS, None])
@pytest.mark.parametrize(
    ("content", "line"),
    [(table(ROWS[1:], [*HEADER[:3], "Categoría"]), 1), (table(ROWS[1:] * 20_000 + ROWS), 60_002)],
    ids=["header", "far down"],
)
def test_a_table_that_is_not_utf8_is_refused_whole(content, line, settings):
    with pytest.raises(StreamNBError, match=rf"(?s)events.csv:{line}: .*not UTF-8.*--encoding"):
        read(content.encode("cp1252"), settings)


def test_a_table_that_is_not_in_the_named_encoding_is_refused():
    with pytest.raises(StreamNBError, match="is not ascii text"):
        read(table(), encoding="ascii")


def test_a_repeated_name_gives_the_values_that_differ():
    settings = {"fields": {"note": "text", "tag": "category", "size": "number"}}
    header = ["note", "note", "tag", "tag", "size", "size", "label", "label"]
    rows = [["a b", "c", "1.0", '["x", "y"]', "", "1,500.5", "ham", "ham"], ["", "d", "", "", "0", "", "", "spam"]]
    assert list(read(table(rows, header), settings)[0].values()) == [
        {"note": ["a b", "c"], "tag": ["1", "x", "y"], "size": 1500.5, "label": "ham"},
        {"note": "d", "tag": "", "size": 0, "label": "spam"},
    ]


@pytest.mark.parametrize("settings", [SETTINGS, None])
@pytest.mark.parametrize("place", [2, 4])
@pytest.mark.parametrize("every", [1, 2, 10])
def test_a_value_under_an_unnamed_column_spoils_nothing(settings, place, every):
    def widened(row, cell):
        return [*row[:place], cell, *row[place:]]

    rows = [[f"m{n}", f"text {n}", f"{n}", "ham"] for n in range(30)]
    noted = [widened(row, f"note {n}" if n % every == every - 1 else "") for n, row in enumerate(rows)]
    assert read(table(noted, widened(HEADER, "")), settings) == read(table(rows), settings)


def test_a_stray_delimiter_is_still_noticed_under_a_header_that_ends_with_one():
    events, problems = read("text,unit_price,\nhello,5,\nhello, there,5,\n")
    assert (list(events), list(problems)) == ([2], [3])


@pytest.mark.parametrize(("include", "more"), [("all", {"By": "ann", "to": "bo"}), (["by"], {"by": "ann"})])
def test_columns_that_predictions_include_are_read(include, more):
    content = table([[*row, "ann", "bo"] for row in ROWS], ["id", "text", "Unit price", "label", "By", "to"])
    events, _ = read(content, SETTINGS | {"output": {"include": include}})
    assert list(events.values()) == [event | more for event in EVENTS]


def test_an_ambiguous_date_stops_the_file_until_the_order_is_set():
    content = "text,at\nhello,13/02/2024\nhello,01/03/2024\n"
    settings = {"fields": {"text": "text"}, "event": {"time": "at"}}
    with pytest.raises(StreamNBError, match=r'(?s)events.csv:3: .*"01/03/2024".*day or the month.*date_order'):
        read(content, settings)
    assert list(read(content, settings | {"event": {"time": "at", "date_order": "dmy"}})[0]) == [2, 3]
