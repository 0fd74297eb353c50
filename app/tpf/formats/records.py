"""The row path: one file, in any format, as Python records."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from tpf.formats.binding import Binding
from tpf.formats.csv_layout import find_layout
from tpf.formats.csv_table import CsvTable
from tpf.formats.csv_trailer import verify_trailer
from tpf.formats.faults import Faults
from tpf.formats.fields import Field, column_problem, fields_of, folded, wanted_columns
from tpf.formats.json_objects import json_objects
from tpf.formats.unpacking import TABLE_FORMATS, Part
from tpf.formats.values import ColumnReader

Objects = Callable[[Faults], Iterator[tuple[int, dict[str, Any]]]]


def records_of(part: Part, model: Any) -> Iterator[Any]:
    if part.format == "csv":
        table = open_csv(part, model)
        return csv_records(table, model) if table else iter(())
    if part.format not in TABLE_FORMATS:
        return _from_objects(part, model, partial(json_objects, part))
    part = replace(part, faults=replace(part.faults, unit="row"))
    if part.format == "avro":
        from tpf.formats.avro_files import avro_objects

        return _from_objects(part, model, partial(avro_objects, part, model))
    from tpf.formats.table_files import table_objects

    return _from_objects(part, model, partial(table_objects, part, model))


def csv_records(
    table: CsvTable, model: Any, fields: Sequence[Field] | None = None
) -> Iterator[Any]:
    if model is not dict:
        fields = fields_of(model)
    elif fields is None:
        from tpf.formats.csv_batches import SurveyedCsv

        fields = SurveyedCsv(table).fields()
    faults = table.part.faults
    binding = Binding(model, fields, table.layout.names, table.reader, faults)
    return binding.records(table.rows(faults))


def open_csv(part: Part, model: Any) -> CsvTable | None:
    layout = find_layout(part, () if model is dict else fields_of(model))
    table = CsvTable(part, layout) if layout else None
    if trailer := part.options.csv.trailer:
        # Before the first row is handed out, since a step may act on it at once.
        verify_trailer(table, trailer, part.faults)
    return table


def _from_objects(part: Part, model: Any, objects: Objects) -> Iterator[Any]:
    """Each object has its own keys, so each new set of keys is bound by itself."""
    faults = part.faults
    fields = () if model is dict else fields_of(model)
    # Writers of JSON leave out what is null.
    wanted = wanted_columns(
        [replace(f, required=False) if f.nullable else f for f in fields],
        part.options.expected_columns,
    )
    nulls = [field for field in fields if field.nullable and field.required]

    @lru_cache(None)
    def reader(name: str, kind: str) -> ColumnReader:
        def cells() -> Iterator[tuple[int, Any]]:
            for line, found in objects(faults.muted()):
                yield from ((line, v) for key, v in found.items() if folded(key) == folded(name))

        return ColumnReader(name, kind, part.options.csv, faults, cells, usual_point=True)

    @lru_cache(256)
    def bind(keys: tuple[str, ...]) -> tuple[Binding | str | None, list[None]]:
        problem = column_problem(wanted, keys)
        if problem or model is dict:
            return problem, []
        names = [*keys, *(field.key for field in nulls if column_problem([field], keys))]
        binding = Binding(
            model, fields, names, lambda at, kind: reader(names[at], kind), faults, typed=True
        )
        if fields and not binding.bound:
            return "none of the declared columns is there.", []
        return binding, [None] * (len(names) - len(keys))

    for line, found in objects(faults):
        binding, absent = bind(tuple(found))
        if binding is None:
            yield found
        elif isinstance(binding, str):
            faults.bad_row(binding, line, None, found)
        else:
            yield from binding.records([(line, [*found.values(), *absent])])
