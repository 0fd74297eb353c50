"""Writes records as CSV, JSON or JSON Lines."""

import re
from collections.abc import Callable, Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from tpf.formats.csv_lines import PADDING
from tpf.formats.faults import listed, shown
from tpf.formats.fields import folded
from tpf.formats.options import CsvWriteOptions, Trailer
from tpf.formats.rendering import TEXT, as_json, as_text, json_object, plain
from tpf.formats.values import EXACT
from tpf.model.errors import InvalidData

_FORMULA_STARTS = "=+@\uff1d\uff0b\uff0d\uff20\\-"
_LONG = 80
"""Past this length, a search for each mark is quicker than a pattern."""
_is_formula = re.compile(f"[\t\r]|[ \n]*[{_FORMULA_STARTS}]").match
_is_number = re.compile(r"[-+][0-9]+(?:[.,][0-9]+)*").fullmatch


class JsonWriter:
    def __init__(self, emit: Callable[[str], None], *, lines: bool) -> None:
        self._emit, self._lines, self._started = emit, lines, False

    def add_record(self, record: Mapping[str, Any]) -> None:
        if self._lines:
            self._emit(json_object(record) + "\n")
        else:
            self._emit((",\n" if self._started else "[\n") + json_object(record))
            self._started = True

    def add_batch(self, batch: Any) -> None:
        from tpf.formats.arrow_values import python_rows

        for record in python_rows(batch):
            self.add_record(record)

    def close(self) -> None:
        if not self._lines:
            self._emit("\n]\n" if self._started else "[]\n")


class CsvWriter:
    def __init__(self, emit: Callable[[str], None], csv: CsvWriteOptions, names: list[str]) -> None:
        self._emit, self._csv, self._names = emit, csv, names
        self._known: set[str] | None = None
        self._delimiter, self._quote = csv.delimiter or ",", csv.quote_char
        self._end = "\r\n" if csv.line_ending.lower() in ("\r\n", "crlf") else "\n"
        # A spreadsheet may split at a semicolon or tab instead, and so start a cell mid-text.
        marks = re.sub(r"([]\\^[-])", r"\\\1", self._delimiter + self._quote)
        marks += ";\t\r\n"
        self._needs_quotes = re.compile(f"[{marks}]|^[{PADDING}\ufeff]|[{PADDING}]$").search
        first = f"[^{marks}{PADDING}\ufeff{_FORMULA_STARTS}]"
        # Text that is written as it is. Both `re` and Arrow's RE2 read this.
        self._ordinary = f"{first}(?:[^{marks}]*[^{marks}{PADDING}])?"
        self._is_ordinary = re.compile(self._ordinary).fullmatch
        self._marks = {self._delimiter, self._quote, *";\t\r\n"}
        self._count, self._total, self._summed = 0, Decimal(0), ""
        self._render = self._renderers()

    def add_record(self, record: Mapping[str, Any]) -> None:
        if self._known is None or not self._known.issuperset(record):
            self._admit(list(record))
        render, other, ordinary, cells = self._render, self._other, self._is_ordinary, []
        for name in self._names:
            value = record.get(name)
            if type(value) is not str:
                value = render.get(type(value), other)(value)
            elif not (ordinary(value) if len(value) < _LONG else self._is_long_ordinary(value)):
                value = self._text(value)
            cells.append(value)
        self._emit((self._delimiter.join(cells) or self._quote * 2) + self._end)
        self._count += 1
        if self._summed:
            self._add_up(record.get(self._summed))

    def add_batch(self, batch: Any) -> None:
        from tpf.formats.csv_columns import csv_cells, csv_text

        names = batch.schema.names
        self._admit(names)
        if not (batch.num_rows and names):
            return
        usual = all(self._render[kind] is TEXT[kind] for kind in (int, Decimal, date))
        cells = {
            name: csv_cells(name, column, self._ordinary, self._other, usual)
            for name, column in zip(names, batch.columns, strict=True)
        }
        columns = [cells.get(name) for name in self._names]
        self._emit(csv_text(columns, self._delimiter, self._quote * 2, self._end))
        self._count += batch.num_rows
        for value in batch[self._summed].to_pylist() if self._summed in names else ():
            self._add_up(value)

    def close(self) -> None:
        self._admit([])
        if self._csv.trailer:
            self._emit(self._delimiter.join(self._trailer(self._csv.trailer)) + self._end)

    def _admit(self, names: list[str]) -> None:
        if self._known is None:
            self._names = list(dict.fromkeys([*self._names, *names]))
            self._known = set(self._names)
            if self._csv.header and self._names:
                self._emit(self._delimiter.join(map(self._text, self._names)) + self._end)
            if self._names and self._csv.trailer and self._csv.trailer.sum_of:
                self._summed = self._names[self._position(self._csv.trailer.sum_of)]
        if new := [name for name in names if name not in self._known]:
            raise InvalidData(
                f"Record {self._count + 1} has the key {listed(new)}, which is not among the CSV "
                f"columns {listed(self._names)}. Give the first record every key, or use a model."
            )

    def _renderers(self) -> dict[type, Callable[[Any], str]]:
        render, form = dict(TEXT), self._csv.date_format
        if self._csv.decimal == ",":
            for kind in (Decimal, float):
                render[kind] = lambda v: self._quoted(as_text(v).replace(".", ","))
        if form:
            timed = re.search("%[HIT]", form)
            render[date] = lambda v: self._quoted(v.strftime(form))
            render[datetime] = lambda v: self._quoted(
                v.strftime(form) + ("" if timed else f" {v.timetz()}")
            )
        if not {self._delimiter, self._quote} <= set(",;\t|\"'"):
            render = {kind: lambda v: self._quoted(as_text(v)) for kind in TEXT} | {
                kind: each for kind, each in render.items() if each is not TEXT[kind]
            }
        return render | {str: self._text, bytes: lambda v: self._text(as_text(v))}

    def _is_long_ordinary(self, text: str) -> object:
        for mark in self._marks:
            if mark in text:
                return False
        return self._is_ordinary(text[0] + text[-1])

    def _text(self, text: str) -> str:
        if self._csv.escape_formulas and _is_formula(text) and not _is_number(text):
            text = "'" + text
        return self._quoted(text) if self._needs_quotes(text) else text

    def _quoted(self, text: str) -> str:
        quote = self._quote
        return quote + text.replace(quote, quote * 2) + quote if self._needs_quotes(text) else text

    def _other(self, value: Any) -> str:
        value = plain(value)
        render = self._render.get(type(value))
        return render(value) if render else self._quoted(as_json(value))

    def _add_up(self, value: Any) -> None:
        try:
            self._total = EXACT.add(self._total, Decimal(as_text(value) or 0))
        except ArithmeticError:
            raise InvalidData(f"csv.trailer.sumOf: {shown(value)} is not a number.") from None

    def _position(self, field: int | str) -> int:
        if isinstance(field, int):
            return field - 1
        for position, name in enumerate(self._names):
            if folded(name) == folded(field):
                return position
        raise InvalidData(f"csv.trailer: {shown(field)} is not among {listed(self._names)}.")

    def _trailer(self, trailer: Trailer) -> list[str]:
        cells = {0: self._text(trailer.match.removeprefix("^"))}
        for field, value in ((trailer.count_field, self._count), (trailer.sum_field, self._total)):
            if field is not None:
                if self._position(field) in cells:
                    raise InvalidData(f"csv.trailer: cell {shown(field)} is already taken.")
                cells[self._position(field)] = self._other(value)
        return [cells.get(position, "") for position in range(max(cells) + 1)]
