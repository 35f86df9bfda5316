"""Tells what kind of file a source is, and reads it as that kind."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import PurePath

from streamnb.errors import StreamNBError
from streamnb.files.json_lines import read_json_lines
from streamnb.files.lines import FileChunk, Source
from streamnb.files.tables import TableOptions, read_table
from streamnb.settings.load import Settings

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab")

# The first bytes of each kind of file that cannot be read at all, and the remedy.
UNREADABLE = [
    (rb"\s*\[\s*\{\s*\"", "one JSON array", "Put each event on a line of its own: jq -c '.[]' FILE"),
    (rb"\s*\{\s*\n\s+\"", "JSON spread over many lines", "Put each event on a line of its own: jq -c . FILE"),
    (rb"\xff\xfe|\xfe\xff", "UTF-16 text", "Add --encoding utf-16, or save it as UTF-8."),
    (rb"PK\x03\x04|\xd0\xcf\x11\xe0", "a workbook or a zip archive", "Save the events as CSV UTF-8, or unpack them."),
    (rb"\x28\xb5\x2f\xfd|BZh[1-9]1AY|\xfd7zXZ", "compressed with zstd, bzip2 or xz", "Unpack it, or use gzip."),
    (rb"PAR1[\x00-\x1f]|Obj\x01", "a Parquet or Avro file", "Export the events as CSV or JSON Lines."),
]


def read_chunks(source: Source, settings: Settings | None, options: TableOptions) -> Iterator[FileChunk]:
    """The events of a file, in order. Without settings, a table gives all its columns, as they are written."""
    blocks, head = source.blocks(options.encoding), b""
    while not head.strip() and len(head) < 1 << 20 and (block := next(blocks, None)):
        head += block
    if not head:
        return iter(())
    for pattern, kind, remedy in UNREADABLE:
        if re.match(pattern, head):
            raise StreamNBError(f"{source.name} is {kind}, not JSON Lines or CSV in UTF-8.", remedy)
    suffix = PurePath(source.name.lower().removesuffix(".gz")).suffix
    if suffix in JSON_SUFFIXES or (suffix not in TABLE_SUFFIXES and re.search(rb"(?m)^[ \t]*\{", head)):
        return read_json_lines(source, chain([head], blocks))
    return read_table(source, chain([head], blocks), settings, options)
