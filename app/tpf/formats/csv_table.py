"""A CSV file as rows of text that fit its header."""

from collections.abc import Iterator
from itertools import islice, takewhile

from tpf.formats import csv_strays as strays
from tpf.formats.csv_layout import Layout
from tpf.formats.csv_lines import Row, lines_of, split_rows
from tpf.formats.faults import Faults, shown
from tpf.formats.unpacking import Part
from tpf.formats.values import ColumnReader


class CsvTable:
    def __init__(self, part: Part, layout: Layout) -> None:
        self.part, self.layout = part, layout
        self._csv = part.options.csv

    def rows(self, faults: Faults) -> Iterator[tuple[int, list[str]]]:
        return self.fitting(self.all_rows(), faults)

    def all_rows(self) -> Iterator[Row]:
        """Those below the header, with the bad ones and the trailer."""
        skip = self.layout.skip
        with self.part.text() as text:
            yield from self.split(islice(lines_of(text, self.part.faults), skip, None), skip)

    def header_size(self) -> int:
        """The bytes before the first row, in UTF-8."""
        with self.part.text() as text:
            lines = islice(lines_of(text, self.part.faults), self.layout.skip)
            return sum(len(line.encode()) for line in lines)

    def split(self, lines: Iterator[str], line: int) -> Iterator[Row]:
        """The rows in the lines that follow line number `line`."""
        delimiter, quote = self.layout.delimiter, self._csv.quote_char
        return split_rows(lines, delimiter, quote, self.part.faults, line)

    def fitting(self, rows: Iterator[Row], faults: Faults) -> Iterator[tuple[int, list[str]]]:
        """The good ones among `rows`, which run to the file's end."""
        names, width, units = self.layout.names, self.layout.width, self.layout.units_line
        named, hints, at = len(names), self.layout.header.hints, self.layout.header.position
        following = next(rows, None)
        while following:
            line, cells, text = following
            following = next(rows, None)
            last = following is None
            if last and self._csv.trailer:
                return
            if cells is None:
                problem = f"{shown(text.strip())} has text after a closing quote."
                faults.bad_row(problem, line, None, {"text": text.rstrip("\r\n")})
                continue
            doubtful = last or line == units or (len(cells) > at and cells[at].lower() in hints)
            if doubtful and self._csv.check_rows and (stray := self._stray(cells, line, last)):
                problem = f"{stray} If it is a record, set csv.checkRows to false."
            elif len(cells) != width or (width > named and any(cells[named:])):
                problem = self._misfit(cells, text, last)
            else:
                if width > named:
                    del cells[named:]
                yield line, cells
                continue
            spare = (f"column_{n + 1}" for n in range(named, len(cells)))
            faults.bad_row(problem, line, None, dict(zip([*names, *spare], cells, strict=False)))

    def reader(self, position: int, kind: str) -> ColumnReader:
        faults = self.part.faults
        return ColumnReader(
            self.layout.names[position],
            kind,
            self._csv,
            faults,
            lambda: ((line, cells[position]) for line, cells in self.rows(faults.muted())),
            usual_point=self.layout.delimiter == ",",
        )

    def _stray(self, cells: list[str], line: int, last: bool) -> str | None:
        """What the row is, if it is no record."""
        header, named = self.layout.header, len(self.layout.names)
        if not any(cells[named:]):
            cells = cells[:named]  # A trailing delimiter leaves no gap in a row.
        if header.is_reordered_by(cells):
            # Were it only set aside, the rows below it would be read into the wrong columns.
            problem = "another header starts here, with the columns in another order."
            raise self.part.faults.error(f"{problem} Split the file.", line)
        if header.is_repeated_by(cells):
            if not self._csv.header:
                return "this is a header. Remove it, or set csv.header to true."
            return "the header is repeated here. Remove it."
        if line == self.layout.units_line:
            return "this looks like a row of units. Remove it."
        above = (row[1] or () for row in takewhile(lambda row: row[0] < line, self.all_rows()))
        if strays.is_labelled_total(cells, last=last):
            return f"this looks like a row of totals. Remove it{', or set csv.trailer' * last}."
        if last and strays.may_be_footnote(cells):
            if (notes := strays.footnotes_after(above)) > 1:
                # Were it only set aside, the others would stay among the records.
                problem = f"the last {notes} rows look like footnotes. Remove them."
                hint = "If they are records, set csv.checkRows to false."
                raise self.part.faults.error(f"{problem} {hint}", line)
            if notes:
                return "this looks like a footnote. Remove it, or set csv.trailer."
        elif last and strays.may_be_total(cells) and strays.adds_up(cells, above):
            return "this row has the totals of those above. Remove it, or set csv.trailer."
        return None

    def _misfit(self, cells: list[str], text: str, last: bool) -> str:
        named = len(self.layout.names)
        problem = f"{shown(text.strip())} has {len(cells)} cells, but there are {named} columns."
        if len(cells) > named:
            return f"{problem} A cell that holds {shown(self.layout.delimiter)} needs quotes."
        if last:
            return f"{problem} If it is a last line that sums up the file, set csv.trailer."
        return f"{problem} Every row needs all its cells, empty ones too."
