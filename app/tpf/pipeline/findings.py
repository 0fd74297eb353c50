"""Collects what is wrong with one pipeline file, each at its line."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import TypeVar

from tpf.model.errors import Problem

T = TypeVar("T")

Place = tuple[str | int, ...]
"""The keys and list positions that lead to a value, as they are spelled in YAML."""


def loose(name: str) -> str:
    """A name less its case and separators, so that `sourceKey` and `source_key` are equal."""
    return "".join(filter(str.isalnum, name)).lower()


def nearest(name: str, known: Iterable[str]) -> str | None:
    spellings = {loose(each): each for each in known}
    close = get_close_matches(loose(name[:200]), spellings, n=1, cutoff=0.7)
    return spellings[close[0]] if close else None


def suggest(name: str, known: Iterable[str]) -> str:
    names = list(known)
    if found := nearest(name, names):
        return f'Did you mean "{found}"?'
    return f"Use one of: {', '.join(names[:30])}." if names else ""


class Findings:
    def __init__(self, file: str) -> None:
        self.file = file
        self.lines: dict[Place, int] = {}
        self.errors: list[Problem] = []
        self.warnings: list[Problem] = []
        self._damaged: set[Place] = set()

    def error(self, place: Place, message: str, suggestion: str = "") -> None:
        if not self.is_damaged(place):
            self.error_at(self.line(place), message, suggestion)

    def error_at(self, line: int, message: str, suggestion: str = "") -> None:
        self.errors.append(Problem(self.file, line, message, suggestion))

    def warn(self, place: Place, message: str, suggestion: str = "") -> None:
        self.warnings.append(Problem(self.file, self.line(place), message, suggestion))

    def damage(self, place: Place) -> None:
        """Notes that a value was reported and left out: what follows from that is not news."""
        self._damaged.add(place)

    def is_damaged(self, place: Place) -> bool:
        return any(place[: len(each)] == each[: len(place)] for each in self._damaged)

    def line(self, place: Place) -> int:
        while place and place not in self.lines:
            place = place[:-1]
        return self.lines.get(place, 1)

    def named(self, place: Place, name: str, section: str, entries: Mapping[str, T]) -> T | None:
        """The entry of a top-level section that the value at `place` names."""
        if name not in entries and not self.is_damaged((section, name)):
            suggestion = suggest(name, entries) or f"Declare it under {section}."
            self.error(place, f'there is no "{name}" under {section}.', suggestion)
        return entries.get(name)
