"""Tells a CSV file's records from its titles, repeated headers, units, totals and footnotes."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import groupby, islice

from tpf.formats.fields import Field, folded, positions_of
from tpf.formats.spellings import date_readings, number_readings
from tpf.formats.values import DATES, EXACT, NUMBERS

_TOTALS = {
    f"{before}{word}{after}"
    for before in ("", "grand ", "grand", "grand-", "sub ", "sub", "sub-")
    for word in ("total", "totals", "totaal", "totale", "sum", "summe", "gesamt")
    for after in ("", ":", " :")
}
_NO_VALUE = {"na", "n/a", "nan", "null", "none", "-"}


class Header:
    """Knows a header again in any spelling and order, as joined files have it."""

    def __init__(self, cells: Sequence[str]) -> None:
        self._folded = _folded(cells)
        self.position = next((at for at, cell in enumerate(cells) if cell), 0)
        names = [re.split(r"[\s_-]+", cell.lower()) for cell in cells if cell]
        spelled = {mark.join(words) for words in names for mark in ("", " ", "_", "-")}
        spelled |= {cell.lower() for cell in cells if cell}
        self.hints = spelled | _TOTALS if len(names) > 1 else set()
        """A header or a subtotal has one of these at `position`, in some letter case."""
        self.least_letter = min(["~", *(max(hint.upper()) for hint in self.hints)])
        """Each hint has this character, or a later one."""

    def is_repeated_by(self, cells: Sequence[str]) -> bool:
        return len(self._folded) > 1 and _folded(cells) == self._folded

    def is_reordered_by(self, cells: Sequence[str]) -> bool:
        found = _folded(cells)
        return found != self._folded and sorted(found) == sorted(self._folded)


@lru_cache(64)
def header_of(*cells: str) -> Header:
    return Header(cells)


def _folded(cells: Sequence[str]) -> list[str]:
    return [folded(cell) for cell in cells if cell]


class RecordShape:
    """Which columns hold numbers or dates, as the declared fields or the first records show."""

    def __init__(
        self,
        names: Sequence[str],
        fields: Sequence[Field],
        rows: Sequence[Sequence[str]],
        date_format: str | None,
    ) -> None:
        self._named, self._date_format = len(names), date_format
        self._kinds: dict[int, set[str]] = {}
        for at in range(len(names)):
            cells = [row[at] for row in rows[:10] if len(row) >= len(names) and row[at]]
            if kinds := set.intersection(*map(self._kinds_of, cells or [""])):
                self._kinds[at] = kinds
        for field, positions in zip(fields, positions_of(fields, names), strict=True):
            if positions and field.kind in (*NUMBERS, *DATES):
                self._kinds[positions[0]] = {"number" if field.kind in NUMBERS else "date"}

    def fits(self, cells: Sequence[str]) -> bool:
        if len(cells) < self._named or any(cells[self._named :]):
            return False
        if not self._kinds:
            return 2 * sum(map(bool, cells)) > self._named
        typed = [
            kinds & self._kinds_of(cells[at]) for at, kinds in self._kinds.items() if cells[at]
        ]
        return any(typed) and 2 * sum(map(bool, typed)) >= len(typed)

    def is_units(self, cells: Sequence[str]) -> bool:
        """Words where the values belong: several different ones, or else nothing but them."""
        if not 1 < self._named <= len(cells):
            return False
        units = {cells[at].lower() for at in self._kinds} - {"", *_NO_VALUE}
        has_text = any(cell for at, cell in enumerate(cells) if at not in self._kinds)
        return len(units) > has_text

    def _kinds_of(self, cell: str) -> set[str]:
        readings = {"number": number_readings(cell), "date": date_readings(cell, self._date_format)}
        return {kind for kind, found in readings.items() if found}


def is_labelled_total(cells: Sequence[str], *, last: bool) -> bool:
    """Amid the rows, a full one may be a category or a firm that is called Total."""
    words = _words(cells)
    if not words or words[0].lower() not in _TOTALS or sum(map(bool, cells)) == len(words):
        return False
    if not last:
        return len(words) == 1 and not all(cells)
    return len(words) == 1 or (words[0] == cells[0] and not all(cells))


def may_be_total(cells: Sequence[str]) -> bool:
    """It has no label, or one such as `Total EUR`, so only `adds_up` can tell."""
    words = _words(cells)
    return words[0].lower().partition(" ")[0] in _TOTALS if words else not cells[0]


def adds_up(cells: Sequence[str], rows: Iterable[Sequence[str]]) -> bool:
    """Whether one of the numbers is the sum of at least two that `rows` have in its column."""
    stated = {
        (at, mark): value
        for at, cell in enumerate(cells)
        for mark, value in number_readings(cell).items()
    }
    sums, counts = dict.fromkeys(stated, Decimal(0)), dict.fromkeys(stated, 0)
    for row in rows if stated else ():
        for at, mark in stated:
            if at < len(row) and (value := number_readings(row[at]).get(mark)):
                sums[at, mark] = EXACT.add(sums[at, mark], value)
                counts[at, mark] += 1
    return any(counts[key] > 1 and sums[key] == value for key, value in stated.items())


def may_be_footnote(cells: Sequence[str]) -> bool:
    """A phrase alone in its row, as a spreadsheet saves a line below the table."""
    return len(cells) > 2 and not any(cells[1:]) and " " in cells[0] and bool(_words(cells))


def footnotes_after(rows: Iterable[Sequence[str]]) -> int:
    """Counts the bare row that follows `rows`, and those that end them. None is a footnote unless
    two records or more come first, with no bare row among them."""
    runs = groupby(rows, key=lambda row: any(row[1:]))
    found = [(is_full, sum(1 for _ in run)) for is_full, run in islice(runs, 3)]
    is_table = 0 < len(found) < 3 and found[0][0] and found[0][1] > 1
    return 1 + sum(count for _, count in found[1:]) if is_table else 0


def _words(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell and not number_readings(cell)]
