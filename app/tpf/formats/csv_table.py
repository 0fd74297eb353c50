"""A CSV file as rows of text that fit its header, with its trailer verified."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice, takewhile
from typing import IO

from tpf.formats.csv_layout import Layout
from tpf.formats.csv_lines import Row, lines_of, split_rows
from tpf.formats.csv_strays import adds_up, is_labelled_total, may_be_total
from tpf.formats.faults import Faults, shown
from tpf.formats.fields import Field, check_columns, positions_of
from tpf.formats.options import Trailer
from tpf.formats.spellings import number_readings
from tpf.formats.unpacking import Part
from tpf.formats.values import EXACT, BadValue, ColumnReader


class CsvTable:
    def __init__(self, part: Part, layout: Layout) -> None:
        self.part, self.layout = part, layout
        self._csv = part.options.csv
        if self._csv.trailer:
            # Before the first row is handed out, since a step may act on it at once.
            self._verify(self._csv.trailer)

    def rows(self, faults: Faults) -> Iterator[tuple[int, list[str]]]:
        with self.part.text() as text:
            self.skip_header(text)
            yield from self.fitting(lines_of(text, faults), self.layout.skip, faults, to_end=True)

    def skip_header(self, text: IO[str]) -> None:
        for _ in islice(lines_of(text, self.part.faults), self.layout.skip):
            pass

    def fitting(
        self, lines: Iterator[str], line: int, faults: Faults, *, to_end: bool
    ) -> Iterator[tuple[int, list[str]]]:
        """The good rows among the lines that follow line number `line`."""
        names, width = self.layout.names, self.layout.width
        named = len(names)
        hints, at, units = (
            self.layout.header.hints,
            self.layout.header.position,
            self.layout.units_line,
        )
        rows = self._split(lines, line)
        following = next(rows, None)
        while following:
            line, cells, text = following
            following = next(rows, None)
            last = to_end and following is None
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
        header = self.layout.header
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
        if is_labelled_total(cells, last=last) or (last and self._sums_up(cells, line)):
            return f"this looks like a row of totals. Remove it{', or set csv.trailer' * last}."
        return None

    def _sums_up(self, cells: list[str], line: int) -> bool:
        if not may_be_total(cells):
            return False
        above = takewhile(lambda row: row[0] < line, self._all_rows())
        return adds_up(cells, (row[1] or () for row in above))

    def _misfit(self, cells: list[str], text: str, last: bool) -> str:
        named = len(self.layout.names)
        problem = f"{shown(text.strip())} has {len(cells)} cells, but there are {named} columns."
        if len(cells) > named:
            return f"{problem} A cell that holds {shown(self.layout.delimiter)} needs quotes."
        if last:
            return f"{problem} If it is a last line that sums up the file, set csv.trailer."
        return f"{problem} Every row needs all its cells, empty ones too."

    def _all_rows(self) -> Iterator[Row]:
        with self.part.text() as text:
            self.skip_header(text)
            yield from self._split(lines_of(text, self.part.faults), self.layout.skip)

    def _split(self, lines: Iterator[str], line: int) -> Iterator[Row]:
        delimiter, quote = self.layout.delimiter, self._csv.quote_char
        return split_rows(lines, delimiter, quote, self.part.faults, line)

    def _position(self, column: str) -> int:
        field = [Field(column, "text", required=True)]
        check_columns(field, self.layout.names, self.part.faults, self.layout.skip)
        return positions_of(field, self.layout.names)[0][0]

    def _verify(self, trailer: Trailer) -> None:
        faults, count = self.part.faults, -1
        line, text = 0, ""
        cells: list[str] | None = None
        for row in self._all_rows():
            count += 1
            line, cells, text = row
        if not cells or not any(re.match(trailer.match, start) for start in (text, cells[0])):
            raise missing_trailer(faults, trailer, line)

        def check(field: int | str, setting: str, actual: Decimal, claim: str) -> None:
            position = field - 1 if isinstance(field, int) else self._position(field)
            stated = cells[position] if position < len(cells) else ""
            readings = number_readings(stated)
            if not readings:
                problem = f"the trailer has {shown(stated)} at csv.trailer.{setting}, not a number."
                raise faults.error(problem, line)
            if not any(v == actual for m, v in readings.items() if m == (self._csv.decimal or m)):
                raise faults.error(f"the trailer says {stated}, but {claim}.", line)

        if trailer.count_field is not None:
            check(trailer.count_field, "countField", Decimal(count), f"there are {count} rows")
        if trailer.sum_field is not None and trailer.sum_of is not None:
            total = self._total(self._position(trailer.sum_of))
            claim = f"the column {shown(trailer.sum_of)} adds up to {total}"
            check(trailer.sum_field, "sumField", total, claim)

    def _total(self, position: int) -> Decimal:
        faults, total = self.part.faults, Decimal(0)
        read = self.reader(position, "decimal").read
        # A row that cannot be added leaves the total unverified, so none is set aside here.
        for line, cells in self.rows(Faults(faults.name, faults.limits)):
            try:
                total = EXACT.add(total, read(cells[position] or "0"))
            except BadValue as error:
                problem = f"{shown(cells[position])} {error} The trailer cannot be verified."
                raise faults.error(problem, line, self.layout.names[position]) from None
        return total


def missing_trailer(faults: Faults, trailer: Trailer, line: int = 0) -> Exception:
    return faults.error(
        f"the last line does not match csv.trailer.match ({shown(trailer.match)}). "
        "Is the file cut off?",
        line,
    )
