"""Builds records from a row's cells, binding columns to fields by name."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tpf.formats.faults import Faults, shown
from tpf.formats.fields import Field, config_of, positions_of
from tpf.formats.values import NUMBERS, BadValue, ColumnReader


@lru_cache(1024)
def _validator(model: Any) -> Callable[..., Any]:
    return TypeAdapter(model).validator.validate_python


class Binding:
    """Reads rows that have the columns `names`. In `typed` rows, cells need not be text."""

    def __init__(
        self,
        model: Any,
        fields: Sequence[Field],
        names: Sequence[str],
        reader: Callable[[int, str], ColumnReader],
        faults: Faults,
        *,
        typed: bool = False,
    ) -> None:
        self._names, self._faults, self._typed = names, faults, typed
        self._validate = None if model is dict else _validator(model)
        found = [[n] for n in range(len(names))] if model is dict else positions_of(fields, names)
        self.bound = [(f, at[0]) for f, at in zip(fields, found, strict=True) if at]
        if config_of(model).get("extra"):
            used = {position for _, position in self.bound}
            self.bound += [(Field(n, "other"), at) for at, n in enumerate(names) if at not in used]
        self._plan = [
            (field.key, at, None if field.kind == "text" else reader(at, field.kind).read, field)
            for field, at in self.bound
        ]

    def records(self, rows: Iterable[tuple[int, Sequence[Any]]]) -> Iterator[Any]:
        plan, validate, typed = self._plan, self._validate, self._typed
        for line, cells in rows:
            values = {}
            try:
                for key, position, read, field in plan:
                    cell = cells[position]
                    if typed and (type(cell) is not str or field.kind in _AS_IT_IS):
                        if type(cell) is field.annotation:
                            values[key] = cell
                        elif cell is not None or field.nullable or field.required:
                            values[key] = _typed(cell, field)
                    elif cell:
                        values[key] = cell if read is None else read(cell)
                    elif field.nullable:
                        values[key] = None
                    elif field.required:
                        if field.kind not in ("text", "other", "bytes"):
                            raise BadValue("is empty, and the column needs a value.")
                        values[key] = cell
                record = values if validate is None else validate(values, strict=False)
            except BadValue as error:
                value = "the cell" if cell in (None, "") else shown(cell)
                self._bad(f"{value} {error}", line, position, cells)
            except ValidationError as error:
                self._invalid(error, line, cells)
            else:
                yield record

    def _invalid(self, error: ValidationError, line: int, cells: Sequence[Any]) -> None:
        first = error.errors(include_url=False)[0]
        key, *inner = first["loc"] or [None]
        position = next((at for field, at in self.bound if key in (field.key, field.name)), None)
        reason = first["msg"].removeprefix("Value error, ").rstrip(".")
        what = "the row" if position is None else shown(cells[position])
        if inner:
            what = "the value at " + ".".join(map(str, first["loc"]))
        self._bad(f"{what} is not valid: {reason}.", line, position, cells)

    def _bad(self, problem: str, line: int, position: int | None, cells: Sequence[Any]) -> None:
        column = None if position is None else self._names[position]
        self._faults.bad_row(problem, line, column, dict(zip(self._names, cells, strict=True)))


_AS_IT_IS = ("text", "other")
_NUMERIC = (int, Decimal, float)


def _typed(cell: Any, field: Field) -> Any:
    """Guards the conversions that pydantic would make too freely, or not at all."""
    if cell is None:
        if not field.nullable:
            raise BadValue("is null, and the column needs a value.")
    elif type(cell) is bool:
        if field.kind in NUMBERS:
            raise BadValue("is not a number.")
    elif isinstance(cell, _NUMERIC):
        if field.kind in ("date", "datetime"):
            raise BadValue("is a number and not a date. Declare it as one, and convert it.")
        if field.kind == "text" and not isinstance(cell, float):
            return str(cell)
        if field.kind == "int" and isinstance(cell, Decimal) and cell.adjusted() > 1000:
            raise BadValue("is too large.")
    return cell
