"""Holds an execution's rows until the last is seen, then writes them as a table's data files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa
from pyiceberg.table import Table

from tpf.connectors.iceberg import definition
from tpf.connectors.iceberg.catalog import TablePlace
from tpf.connectors.iceberg.data_files import DataFiles
from tpf.connectors.iceberg.definition import EXECUTION_ID, SOURCE_KEY
from tpf.formats.arrow_values import PRECISION, declared_types
from tpf.formats.faults import listed, shown
from tpf.formats.partitions import Partitions
from tpf.formats.rendering import as_batches, as_mapping
from tpf.formats.spool import Spool
from tpf.formats.table_columns import Fitting, additions, match
from tpf.formats.table_writers import repetitive_columns
from tpf.model.errors import InvalidData, PermanentError, RetryAfter

_LINEAGE = (SOURCE_KEY, EXECUTION_ID)
_DEFINITION_TRIES = 10
_SPARE_SCALE = 9


class TableRows:
    def __init__(self, classes: Sequence[type], partition_by: Sequence[str]) -> None:
        declared = declared_types(classes)
        self.count = 0
        self._declared = declared
        self._partition_by = partition_by
        self._spool = Spool(declared)
        self._runs: list[list[Any]] = []
        """Each source key in turn, and how many rows came from it."""

    def add(self, source_key: str, item: Any) -> None:
        if (batches := as_batches(item)) is None:
            rows = 1
            self._spool.add_record(as_mapping(item))
        else:
            rows = item.num_rows
            for batch in batches:
                self._spool.add_batch(batch)
        if not self._runs or self._runs[-1][0] != source_key:
            self._runs.append([source_key, 0])
        self._runs[-1][1] += rows
        self.count += rows

    def prepare(self, place: TablePlace) -> Table:
        """The table, created or given new columns as these rows need."""
        for _ in range(_DEFINITION_TRIES):
            table = place.load()
            held = pa.schema([]) if table is None else definition.columns_of(table)
            given = [*self._columns(held), *(pa.field(name, pa.string()) for name in _LINEAGE)]
            new = pa.schema(additions(given, held))
            if table is None:
                definition.create(place, new, self._partition_columns(new))
                continue
            place.check_location(table)
            wanted = [match(name, held.names) for name in self._partition_by]
            if set(found := definition.partition_columns(table)) != set(wanted):
                raise PermanentError(
                    f"The table {place.name} is partitioned by {listed(found) or 'nothing'}. "
                    "Set partitionBy to the same, or name another table."
                )
            if not new:
                return table
            definition.add_columns(table, new)
        raise RetryAfter(1, f"Others keep changing the columns of {place.name}.")

    def write(
        self, table: Table, files: DataFiles, execution_id: str, check: Callable[[], None]
    ) -> None:
        """No file mixes source keys, so one source's rows can be replaced by dropping files."""
        held, columns = definition.columns_of(table), definition.partition_columns(table)
        own = pa.schema([field for field in held if field.name not in _LINEAGE])
        fit = Fitting(self._spool.schema(), own)
        for source_key, batches in groupby(self._batches(), itemgetter(0)):
            lineage = {SOURCE_KEY: source_key, EXECUTION_ID: execution_id}
            repetitive = None
            with closing(Partitions(own, columns)) as partitions:
                for _, batch in batches:
                    check()
                    partitions.add(batch := fit(batch))
                    if repetitive is None:
                        repetitive = [*repetitive_columns(pa.table(batch)), *_LINEAGE]
                for values, groups in partitions.drain():
                    check()
                    whole = (_with_constants(group, lineage, held) for group in groups)
                    files.write(values, whole, repetitive or ())

    def _columns(self, held: pa.Schema) -> list[pa.Field]:
        """A column with no value says nothing of its type, so it waits for one."""
        schema = self._spool.schema()
        if taken := [name for name in schema.names if match(name, _LINEAGE)]:
            raise InvalidData(f"A table fills {shown(taken[0])} itself. Rename or drop the column.")
        # Rows with no value at all still need a column to be counted in.
        fields = self._spool.known_fields() or ([] if held else list(schema)[:1])
        known = {field.name: field for field in fields}
        for name in self._partition_columns(schema):
            if not match(name, held.names):
                known.setdefault(name, schema.field(name))
        return [self._with_room(known[name]) for name in schema.names if name in known]

    def _with_room(self, field: pa.Field) -> pa.Field:
        """A decimal's scale can never change, so one that was only inferred gets spare places."""
        kind, stated = field.type, getattr(self._declared.get(field.name), "scale", 0)
        if pa.types.is_decimal(kind) and kind.precision == PRECISION and not stated:
            return field.with_type(pa.decimal128(PRECISION, max(kind.scale, _SPARE_SCALE)))
        return field

    def _partition_columns(self, schema: pa.Schema) -> list[str]:
        found = []
        for wanted in self._partition_by:
            if (name := match(wanted, schema.names)) is None:
                raise InvalidData(
                    f"The column {shown(wanted)} of partitionBy is missing. "
                    f"Found {listed(schema.names)}."
                )
            kind = schema.field(name).type
            if pa.types.is_nested(kind) or pa.types.is_floating(kind):
                raise InvalidData(f"The column {shown(name)} is {kind}, which cannot partition.")
            found.append(name)
        return found

    def _batches(self) -> Iterator[tuple[str, pa.RecordBatch]]:
        runs, source_key, left = iter(self._runs), "", 0
        for batch in self._spool.batches():
            while len(batch):
                while not left:
                    source_key, left = next(runs)
                piece, batch = batch[:left], batch[min(left, len(batch)) :]
                left -= len(piece)
                yield source_key, piece


def _with_constants(rows: pa.Table, constants: dict[str, str], schema: pa.Schema) -> pa.Table:
    """As dictionaries, which Parquet stores as plain text with no work per row."""
    zeros = pa.repeat(pa.scalar(0, pa.int32()), len(rows))
    for at, field in enumerate(schema):
        if field.name in constants:
            column = pa.DictionaryArray.from_arrays(zeros, pa.array([constants[field.name]]))
            rows = rows.add_column(at, field.with_type(column.type), column)
    return rows
