"""Turns a cell into the value that its column holds, or says why it cannot."""

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, time
from decimal import MAX_PREC, Context, Decimal
from functools import lru_cache, partial
from typing import Any

from tpf.formats import spellings
from tpf.formats.faults import Faults, shown
from tpf.formats.options import CsvOptions

EXACT = Context(prec=MAX_PREC)
NUMBERS = ("int", "decimal", "float")
DATES = ("date", "datetime")
Cells = Callable[[], Iterable[tuple[int, Any]]]
"""Reads one column again from the start: the line and the cell."""

_plain_integer = re.compile(spellings.PLAIN_INTEGER).fullmatch
_plain_decimal = re.compile(rf"(?!{spellings.LIKE_THOUSANDS}$){spellings.PLAIN_DECIMAL}").fullmatch
_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "1"), True)
_TRUTH |= dict.fromkeys(("false", "f", "no", "n", "0"), False)


class BadValue(Exception):
    """Completes a sentence that starts with the value."""


class ColumnReader:
    """Reads the text of one column. A value with two readings is settled by all the others."""

    def __init__(
        self, name: str, kind: str, csv: CsvOptions, faults: Faults, cells: Cells, usual_point: bool
    ) -> None:
        """With `usual_point`, `1.234` is a fraction unless the column shows a decimal comma."""
        self._name, self._kind, self._csv = name, kind, csv
        self._faults, self._cells = faults, cells
        self._usual_point = usual_point and kind in ("decimal", "float")
        self._shown_by: dict[str, int] | None = None
        self._first_doubt = (0, "")
        self._readings: Callable[[str], dict[str, Any]] = (
            spellings.number_readings
            if kind in NUMBERS
            else partial(spellings.date_readings, date_format=csv.date_format)
        )
        self.read: Callable[[str], Any] = {
            "int": self._integer,
            "decimal": self.number,
            "float": self._float,
            "date": self._date,
            "datetime": self._datetime,
            "bool": _boolean,
            "bytes": _bytes,
            "json": _json,
        }.get(kind, str)
        if kind in DATES:
            self.read = lru_cache(4096)(self.read)

    def number(self, text: str) -> Decimal:
        stated = self._csv.decimal
        if stated != "," and _plain_decimal(text):
            return Decimal(text)
        readings: dict[str, Decimal] = self._readings(text.strip())
        if not readings:
            raise BadValue(f"is not a {'whole' if self._kind == 'int' else 'decimal'} number.")
        if stated:
            if stated not in readings:
                raise BadValue(f'is not a number with "{stated}" as its mark (csv.decimal).')
            return readings[stated]
        if "." in readings and readings["."] == readings.get(",", readings["."]):
            return readings["."]
        marks = self._conventions()
        if len(marks) == 2:
            raise BadValue(_mixed("a decimal point", "a decimal comma", marks["."], marks[","]))
        if marks:
            return readings[next(iter(marks))]
        if self._usual_point and not self._first_doubt[0]:
            return readings["."]
        raise self._unsettled('Set csv.decimal to "." or ",", whichever marks the fraction.')

    def _integer(self, text: str) -> int:
        if _plain_integer(text):
            return int(text)
        value = self.number(text)
        if value != value.to_integral_value():
            raise BadValue("is not a whole number.")
        if "e" in text.lower() and value.adjusted() > 10 and int(value.as_tuple().exponent) > 0:
            raise BadValue("has lost digits, as long numbers do in a spreadsheet.")
        return int(value)

    def _float(self, text: str) -> float:
        if text.lower() in ("nan", "inf", "-inf", "infinity", "-infinity"):
            return float(text)
        value = float(self.number(text))
        if abs(value) == float("inf"):
            raise BadValue("is too large for a float.")
        return value

    def _moment(self, text: str) -> date:
        readings: dict[str, date] = self._readings(text.strip())
        if not readings:
            if self._csv.date_format:
                raise BadValue(f"is not a date like {self._csv.date_format} (csv.dateFormat).")
            raise BadValue("is not a date. If it is one, set csv.dateFormat, such as %d/%m/%y.")
        if len(readings) == 1 or len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        orders = self._conventions()
        if len(orders) == 2:
            lines = orders[spellings.DAY_FIRST], orders[spellings.MONTH_FIRST]
            raise BadValue(_mixed("the day first", "the month first", *lines, "csv.dateFormat"))
        if orders:
            return readings[next(iter(orders))]
        by = re.findall(r"[-/.]", text)[0]
        raise self._unsettled(f'Set csv.dateFormat to "%d{by}%m{by}%Y" or "%m{by}%d{by}%Y".')

    def _date(self, text: str) -> date:
        value = self._moment(text)
        if not isinstance(value, datetime):
            return value
        if value.time() != time():
            raise BadValue("has a time of day, which a date would lose.")
        return value.date()

    def _datetime(self, text: str) -> datetime:
        value = self._moment(text)
        return value if isinstance(value, datetime) else datetime.combine(value, time())

    def _conventions(self) -> dict[str, int]:
        """The conventions that some value of the column can only be read by, with its line."""
        if self._shown_by is None:
            self._shown_by = {}
            readings_of = lru_cache(4096)(self._readings)
            for line, text in self._texts():
                readings = readings_of(text)
                if len(readings) == 1 and spellings.CERTAIN not in readings:
                    self._shown_by.setdefault(next(iter(readings)), line)
                elif len(set(readings.values())) == 2 and ("," in text or not self._usual_point):
                    self._first_doubt = self._first_doubt if self._first_doubt[0] else (line, text)
        return self._shown_by

    def _texts(self) -> Iterator[tuple[int, str]]:
        for line, cell in self._cells():
            if isinstance(cell, str) and not cell.isdigit():
                yield line, cell.strip()

    def _unsettled(self, advice: str) -> Exception:
        line, text = self._first_doubt
        one, other = self._readings(text).values()
        return self._faults.error(
            f"{shown(text)} could be {one} or {other}, and no other value in the column tells. "
            + advice,
            line,
            self._name,
        )


def _mixed(one: str, other: str, line: int, other_line: int, setting: str = "csv.decimal") -> str:
    return (
        f"cannot be read safely: line {line} has {one}, and line {other_line} {other}. "
        f"Correct the file, or set {setting}."
    )


def _boolean(text: str) -> bool:
    if (value := _TRUTH.get(text.strip().lower())) is None:
        raise BadValue("is neither true nor false.")
    return value


def _bytes(text: str) -> bytes:
    with suppress(ValueError):
        return base64.b64decode(text, validate=True)
    raise BadValue("is not base64.")


def _json(text: str) -> Any:
    with suppress(ValueError, ArithmeticError, RecursionError):
        return json.loads(text, parse_float=Decimal)
    # The field's own validator may know what to make of it.
    return text
