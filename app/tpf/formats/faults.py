"""Says where a file is wrong, and either fails it or sets the row aside."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic.alias_generators import to_camel

from tpf.formats.options import Limits
from tpf.model.context import BadRow
from tpf.model.errors import InvalidData

RejectRow = Callable[[BadRow, str], None]


def shown(value: object) -> str:
    """A value as a message quotes it: short, and with no control characters."""
    text = str(value)
    return json.dumps(text if len(text) <= 80 else text[:80] + "...", ensure_ascii=False)


def listed(names: list[str]) -> str:
    return ", ".join(map(shown, names[:20])) + (", ..." if len(names) > 20 else "")


@dataclass(frozen=True, slots=True)
class Faults:
    name: str
    limits: Limits
    reject: RejectRow | None = None
    unit: str = "line"

    def error(self, problem: str, line: int = 0, column: str | None = None) -> InvalidData:
        return InvalidData(f"{self._place(line, column)}: {problem}")

    def past(self, limit: str, what: str, line: int = 0) -> InvalidData:
        return self.error(
            f"{what} is past the limit of {getattr(self.limits, limit):,}. "
            f"If the file is right, raise limits.{to_camel(limit)}.",
            line,
        )

    def bad_row(self, problem: str, line: int, column: str | None, cells: dict[str, Any]) -> None:
        if self.reject is None:
            raise self.error(problem, line, column) from None
        self.reject(BadRow(line, column, cells), f"{self._place(line, column)}: {problem}")

    def muted(self) -> "Faults":
        """For a pass that only looks, so that each bad row is reported once."""
        return Faults(self.name, self.limits, lambda row, reason: None, self.unit)

    def _place(self, line: int, column: str | None) -> str:
        place = f"{self.name}, {self.unit} {line}" if line else self.name
        return place if column is None else f"{place}, column {shown(column)}"
