"""Works out what a column of text holds, from every one of its values."""

import re
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from tpf.formats import spellings
from tpf.formats.arrow_values import AWARE, NAIVE, PRECISION
from tpf.formats.options import CsvOptions

_CLOCK = rf"{spellings.PLAIN_DATE}[T ][0-9]{{2}}:[0-9]{{2}}:[0-9]{{2}}(?:\.[0-9]{{1,6}})?"
_PLAIN = {
    "int": (spellings.PLAIN_INTEGER, pa.int64()),
    "decimal": (spellings.PLAIN_DECIMAL, None),
    "date": (spellings.PLAIN_DATE, pa.date32()),
    "naive": (_CLOCK, NAIVE),
    "aware": (rf"{_CLOCK}(?:Z|[-+][0-9]{{2}}:[0-9]{{2}})", AWARE),
    "bool": ("true|false|True|False|TRUE|FALSE", pa.bool_()),
}
# What else is taken for a number when nothing is declared. Left out are the spellings that codes
# and phone numbers share: a leading zero or plus, 19 digits, plain spaces alone, and 12E3.
_LOOSE_NUMBER = re.compile(
    r"(?!.*[0-9]{19})(?![0-9 ]* [0-9 ]*$)(?![^.,]*[eE][0-9])(?!-0$)"
    r"(?:[-\u2212]?(?:0|[1-9][0-9]*)(?:[^0-9eE][0-9]+)*(?:[eE][-+]?[0-9]{1,2})?"
    r"|\((?=.*[.,])(?!0[0-9])[0-9].*[0-9]\)|(?=.*[.,])(?!0[0-9])[0-9].*[0-9]-)"
    r"(?<!\.[0-9]{3}\.[0-9]{3}\.[0-9]{3})"
).fullmatch


class Survey:
    def __init__(self, csv: CsvOptions, usual_point: bool) -> None:
        self._csv, self._usual_point = csv, usual_point
        self._kinds: set[str] = set()
        self._plain = True
        self._scale = 0
        self.extremes: list[int] = []
        self._marks = {csv.decimal} if csv.decimal else {".", ","}
        self._whole_marks = set(self._marks)
        self._orders = {spellings.DAY_FIRST, spellings.MONTH_FIRST}

    @property
    def has_values(self) -> bool:
        return bool(self._kinds)

    @property
    def kind(self) -> str:
        """As a `Field` has it."""
        if self._is_text() or not self._kinds:
            return "text"
        if "decimal" in self._kinds:
            return "int" if self._marks <= self._whole_marks else "decimal"
        (kind,) = self._kinds
        return "datetime" if kind in ("naive", "aware") else kind

    def plain_type(self) -> pa.DataType | None:
        """The type that Arrow can cast the whole column to, just as `ColumnReader` reads it."""
        if self.kind == "text":
            return pa.string()
        if not self._plain:
            return None
        if "decimal" not in self._kinds:
            return _PLAIN[next(iter(self._kinds))][1]
        sure = self._usual_point or self._marks == {"."}
        return pa.decimal128(PRECISION, self._scale) if sure else None

    def add(self, column: pa.Array) -> pa.Array:
        """Returns the column, already cast if the cast can be undone exactly."""
        if self._is_text() or column.null_count == len(column):
            return column
        values = column.drop_null() if column.null_count else column
        first = values[0].as_py()
        for kind, (pattern, _) in _PLAIN.items():
            if re.fullmatch(pattern, first) and (cast := self._as_plain(kind, column)) is not None:
                self._kinds.add(kind)
                return cast if kind in ("int", "date") else column
        self._plain = False
        self._add_loosely(values)
        return column

    def _add_loosely(self, values: pa.Array) -> None:
        for start in range(0, len(values), 1024):
            for text in values.slice(start, 1024).unique().to_pylist():
                self._kinds.add(self._classify(text))
                if self._is_text():
                    return

    def _is_text(self) -> bool:
        mixed = len(self._kinds) > 1 and self._kinds != {"int", "decimal"}
        return mixed or "text" in self._kinds or not self._marks or not self._orders

    def _as_plain(self, kind: str, column: pa.Array) -> pa.Array | None:
        pattern, arrow_type = _PLAIN[kind]
        if kind == "decimal":
            return column if self._csv.decimal != "," and self._plain_decimals(column) else None
        dated = kind in ("date", "naive", "aware")
        if dated and (self._csv.date_format or "").startswith("%Y-%d"):
            return None
        # Arrow reads no other spelling of a date, and a cast is far quicker than a pattern.
        if kind not in ("int", "date") and not _all_match(column, pattern):
            return None
        try:
            cast = column.cast(arrow_type)
            # Raises for the year 0, which Python does not have.
            ends = list(pc.min_max(cast).as_py().values())
        except (ValueError, OverflowError):
            return None
        if kind == "int":
            if max(map(abs, ends)) >= 10**18 or not cast.cast(pa.string()).equals(column):
                return None
            ends += self.extremes
            self.extremes = [min(ends), max(ends)]
        return cast

    def _plain_decimals(self, values: pa.Array) -> bool:
        if not _all_match(values, spellings.PLAIN_DECIMAL) or pc.index(values, "-0").as_py() >= 0:
            return False
        point = pc.find_substring(values, ".")
        fractions = pc.greater(point, 0)
        lengths = pc.subtract(pc.binary_length(values), point).filter(fractions)
        self._scale = max(self._scale, (pc.max(lengths).as_py() or 1) - 1)
        if len(lengths):
            self._whole_marks &= {","}
            if "," in self._marks and (
                pc.any(pc.not_equal(lengths, 4)).as_py()
                or not _all_match(values.filter(fractions), spellings.LIKE_THOUSANDS)
            ):
                self._marks &= {"."}
        return True

    def _classify(self, text: str) -> str:
        if text != text.strip():
            return "text"
        for kind in ("int", "bool"):
            if re.fullmatch(_PLAIN[kind][0], text):
                return kind
        if numbers := spellings.number_readings(text):
            if not _LOOSE_NUMBER(text):
                return "text"
            self._marks &= set(numbers)
            whole = {m for m in numbers if m not in text and "e" not in text.lower()}
            self._whole_marks &= whole
            return "decimal"
        if dates := spellings.date_readings(text, self._csv.date_format):
            if spellings.CERTAIN not in dates:
                self._orders &= set(dates)
            moment = next(iter(dates.values()))
            if isinstance(moment, datetime):
                return "aware" if moment.tzinfo else "naive"
            return "date"
        return "text"


def _all_match(values: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(values, rf"\A(?:{pattern})\z")).as_py())
