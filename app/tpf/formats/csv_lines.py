"""Splits lines of CSV text into cells."""

import csv
import re
from collections.abc import Iterator
from functools import partial
from typing import IO

from tpf.formats.faults import Faults

Row = tuple[int, list[str] | None, str]
"""The line that a row starts on, its cells (None if its quotes are wrong), and its text."""

PADDING = " \t\u00a0"
BOM = "\ufeff"


def lines_of(text: IO[str], faults: Faults) -> Iterator[str]:
    """Lines, each cut off just past the row limit so that an endless one is never held."""
    return iter(partial(text.readline, faults.limits.max_row_bytes + 1), "")


def is_longer(text: str, limit: int) -> bool:
    return len(text) > limit or (
        len(text) * 4 > limit and len(text.encode(errors="replace")) > limit
    )


def split_rows(
    lines: Iterator[str], delimiter: str, quote: str, faults: Faults, line: int = 0
) -> Iterator[Row]:
    """Rows after line number `line`, blank ones left out. Padding outside quotes is dropped."""
    limits = faults.limits
    surely_small = min(limits.max_cell_bytes, limits.max_row_bytes) // 4
    csv.field_size_limit(max(csv.field_size_limit(), min(limits.max_row_bytes + 1, 2**31 - 1)))
    taken: list[str] = []

    def feed() -> Iterator[str]:
        # The reader asks for a row's first line, then for more only while a quote is open.
        size = 0
        while True:
            if waiting:
                size = 0
                yield waiting.pop()
            elif more := next(lines, ""):
                size += len(more)
                if size > min(limits.max_row_bytes, limits.max_cell_bytes * 4):
                    limit = "max_row_bytes" if size > limits.max_row_bytes else "max_cell_bytes"
                    raise faults.past(limit, "a quote is never closed, or its text", line)
                taken.append(more)
                yield more
            else:
                raise faults.error(f"a quote ({quote}) is never closed. Is the file cut off?", line)

    waiting: list[str] = []
    reader_of = partial(
        csv.reader,
        delimiter=delimiter,
        quotechar=quote,
        strict=True,
        skipinitialspace=delimiter != " ",
    )
    reader = reader_of(feed())
    before, after = f" {delimiter}", f"{delimiter} "
    padded_quote = re.compile(f"{re.escape(quote)} +(?={re.escape(delimiter)}|[\r\n]*$)")
    for text in lines:
        line += 1
        start = line
        if text[0] == BOM:  # Where two files were joined.
            text = text[1:] or "\n"
        if len(text) > surely_small:
            if is_longer(text, limits.max_row_bytes):
                raise faults.past("max_row_bytes", "the line's size", line)
            if quote not in text and text.count(delimiter) > limits.max_columns:
                raise faults.past("max_columns", "the number of columns", line)
        if quote not in text:
            cells = text.rstrip("\r\n").split(delimiter)
            if (
                "\t" in text
                or "\u00a0" in text
                or (
                    " " in text
                    and (before in text or after in text or text[0] == " " or " " in text[-3:])
                )
            ):
                cells = [cell.strip(PADDING) for cell in cells]
        else:
            waiting.append(text)
            try:
                cells = next(reader)
            except csv.Error:
                if taken:
                    # Rows may have been swallowed, so none can be set aside and counted.
                    raise faults.error(
                        f"a quote ({quote}) opens here and ends in the middle of a cell on line "
                        f"{line + len(taken)}. Close it, or correct csv.quoteChar.",
                        line,
                    ) from None
                try:
                    cells = next(reader_of([padded_quote.sub(quote, text)]))
                except csv.Error:
                    yield start, None, text
                    continue
            if taken:
                text += "".join(taken)
                line += len(taken)
                taken.clear()
            bare = [cell.strip(PADDING) for cell in cells]
            if bare != cells:
                cells = [
                    cell if f"{quote}{cell.replace(quote, quote * 2)}{quote}" in text else trimmed
                    for cell, trimmed in zip(cells, bare, strict=True)
                ]
        if len(text) > surely_small and any(is_longer(c, limits.max_cell_bytes) for c in cells):
            raise faults.past("max_cell_bytes", "a cell's size", start)
        if any(cells):
            yield start, cells, text
