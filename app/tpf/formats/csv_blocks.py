"""Splits a CSV file into Arrow batches of text.

Arrow's parser takes each block for which it must give what `CsvTable` would. From the first other
block on, and always for the last row, `CsvTable` does the splitting.
"""

import io
from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tpf.formats.csv_lines import BOM, PADDING, lines_of
from tpf.formats.csv_strays import Header
from tpf.formats.csv_table import CsvTable
from tpf.formats.faults import Faults
from tpf.formats.unpacking import joined

BLOCK = 2**20
FEW_BYTES = 2**14
"""Python splits this much in the time that Arrow's parser takes to start."""


def text_batches(table: CsvTable, faults: Faults) -> Iterator[list[pa.Array]]:
    """One array per column; an empty cell is null."""
    delimiter, quote = table.layout.delimiter, table.part.options.csv.quote_char
    is_usual = (delimiter + quote).isascii() and not table.layout.units_line
    line, rest = table.layout.skip, b""
    with table.part.utf8(table.header_size(), BLOCK) as chunks:
        while is_usual and len(rest) <= BLOCK and (more := next(chunks, b"")):
            rest += more
            cut = _before_last_row(rest, delimiter.encode(), quote.encode())
            if cut > FEW_BYTES:
                block = rest[:cut]
                columns = _parse(table, block)
                if columns is None:
                    break
                line += len(columns[0]) if quote.encode() not in block else _line_count(block)
                rest = rest[cut:]
                yield _without_blank_rows(columns[: len(table.layout.names)])
        text = io.TextIOWrapper(joined(chain([rest], chunks)), "utf-8", newline="")
        rows = table.fitting(table.split(lines_of(text, faults), line), faults)
        yield from _gathered(cells for _, cells in rows)


def _before_last_row(text: bytes, delimiter: bytes, quote: bytes) -> int:
    end, blank = len(text), f"{PADDING}{BOM}\r\n".encode() + delimiter + quote
    while end and text[end - 1] in blank:
        end -= 1
    cut = text.rfind(b"\n", 0, end) + 1
    quotes = text.count(quote, 0, cut) if quote in text else 0
    while quotes % 2:
        earlier = text.rfind(b"\n", 0, text.rfind(quote, 0, cut)) + 1
        quotes -= text.count(quote, earlier, cut)
        cut = earlier
    return cut


def _line_count(block: bytes) -> int:
    lone_returns = block.count(b"\r") - block.count(b"\r\n") if b"\r" in block else 0
    return block.count(b"\n") + lone_returns


def _parse(table: CsvTable, block: bytes) -> list[pa.Array] | None:
    layout, limits = table.layout, table.part.options.limits
    quote = table.part.options.csv.quote_char
    quoted = quote.encode() in block
    # Decoding also refuses what is not UTF-8.
    if (not block.isascii() and BOM in block.decode()) or (
        quoted and not _is_quoted_plainly(block, layout.delimiter, quote)
    ):
        return None
    names = [str(position) for position in range(layout.width)]
    try:
        parsed = pa.csv.read_csv(
            pa.py_buffer(block),
            pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
            pa.csv.ParseOptions(
                delimiter=layout.delimiter,
                quote_char=quoted and quote,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
            ),
            pa.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in parsed.columns]
    if min(limits.max_cell_bytes, limits.max_row_bytes) < len(block):
        longest = [pc.max(pc.binary_length(column)).as_py() or 0 for column in columns]
        row = 2 * sum(longest) + 4 * len(longest)
        if max(longest) > limits.max_cell_bytes or row > limits.max_row_bytes:
            return None
    spare = any(column.null_count < len(column) for column in columns[len(layout.names) :])
    repeats = _may_hold(columns, layout.header)
    return None if spare or repeats or any(map(_is_padded, columns)) else columns


def _may_hold(columns: list[pa.Array], header: Header) -> bool:
    column = columns[header.position]
    data = _bytes(column)
    highest = pc.max(pa.Array.from_buffers(pa.uint8(), len(data), [None, pa.py_buffer(data)]))
    if chr(highest.as_py() or 0) < header.least_letter:
        return False  # The quick way for numbers and dates, which have no letter.
    lower = pc.ascii_lower(column) if data.isascii() else pc.utf8_lower(column)
    return bool(pc.any(pc.is_in(lower, pa.array(header.hints, pa.string()))).as_py())


def _is_quoted_plainly(block: bytes, delimiter: str, quote: str) -> bool:
    d, q = (f"\\x{ord(mark):02x}" for mark in (delimiter, quote))
    cells = rf"\A(?:(?:{q}(?:[^{q}]|{q}{q})*{q}|[^{q}{d}\r\n]*)[{d}\r\n])*\z"
    return bool(pc.match_substring_regex(pa.scalar(block), cells).as_py())


def _bytes(column: pa.Array) -> bytes:
    data = column.buffers()[2]
    return bytes(data.to_pybytes()) if data else b""


def _is_padded(column: pa.Array) -> bool:
    data = _bytes(column)
    if b"\xa0" in data:
        return not pc.utf8_trim(column, PADDING).equals(column)
    return (b" " in data or b"\t" in data) and not pc.ascii_trim(column, " \t").equals(column)


def _without_blank_rows(columns: list[pa.Array]) -> list[pa.Array]:
    if not all(column.null_count for column in columns):
        return columns
    filled = columns[0].is_valid()
    for column in columns[1:]:
        filled = pc.or_(filled, column.is_valid())
    return [column.filter(filled) for column in columns]


def _gathered(rows: Iterable[list[str]]) -> Iterator[list[pa.Array]]:
    def arrays() -> list[pa.Array]:
        columns = zip(*held, strict=True)
        return [pa.array([cell or None for cell in cells], pa.string()) for cells in columns]

    held: list[list[str]] = []
    size = 0
    for cells in rows:
        held.append(cells)
        size += sum(map(len, cells)) + 16 * len(cells)
        if size > BLOCK:
            yield arrays()
            held, size = [], 0
    if held:
        yield arrays()
