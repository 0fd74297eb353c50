"""Works out which rows of a table a commit replaces, and which of its own come too late."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyiceberg import expressions
from pyiceberg.expressions import AlwaysFalse, AlwaysTrue, And, BooleanExpression, IsNull, Or
from pyiceberg.io.pyarrow import ArrowScan
from pyiceberg.manifest import DataFile
from pyiceberg.table import FileScanTask, Table
from pyiceberg.typedef import Record

from tpf.connectors.iceberg.data_files import partition_of
from tpf.connectors.iceberg.definition import EXECUTION_ID, SOURCE_KEY, partition_columns

Later = Callable[[Collection[str]], Collection[str]]
"""Picks, from execution ids, those whose input arrived after this commit's."""
Slot = tuple[str | None, Record]
"""What is replaced as a whole: a partition, or one source key's rows in it."""


def _equal(column: str, value: Any) -> BooleanExpression:
    kind: Any = IsNull if value is None else expressions.EqualTo
    found: BooleanExpression = kind(column) if value is None else kind(column, value)
    return found


def _joined(join: Any, terms: Sequence[BooleanExpression]) -> BooleanExpression:
    if not terms:
        return AlwaysFalse() if join is Or else AlwaysTrue()
    return join(*terms) if len(terms) > 1 else terms[0]


def of_executions(ids: Iterable[str]) -> BooleanExpression:
    return _joined(Or, [_equal(EXECUTION_ID, each) for each in ids])


class Replacement:
    def __init__(self, table: Table, *, by_source: bool) -> None:
        self._table = table
        self._by_source = by_source
        self._columns = partition_columns(table)

    def plan(
        self, files: Sequence[DataFile], later: Later
    ) -> tuple[list[DataFile], BooleanExpression]:
        """The files to add and the rows to delete, as if inputs were committed in order."""
        slots = {file.file_path: self._slot(file) for file in files}
        held: dict[str, set[Slot]] = defaultdict(set)
        for task in self._table.scan(self._rows_in(set(slots.values()))).plan_files():
            for execution_id, slot in self._contents(task):
                held[execution_id].add(slot)
        overtaken = {slot for execution_id in later(held.keys()) for slot in held[execution_id]}
        kept = [file for file in files if slots[file.file_path] not in overtaken]
        occupied = {slot for each in held.values() for slot in each}
        return kept, self._rows_in(occupied & set(slots.values()) - overtaken)

    def _slot(self, file: DataFile) -> Slot:
        return self._only(file, SOURCE_KEY) if self._by_source else None, file.partition

    def _only(self, file: DataFile, column: str) -> str | None:
        """The value that all the file's rows have, if its bounds show that there is one."""
        field = self._table.schema().find_field(column).field_id
        low, high = (dict(bounds or {}).get(field) for bounds in _bounds(file))
        has_nulls = dict(file.null_value_counts or {}).get(field) != 0
        return low.decode() if low is not None and low == high and not has_nulls else None

    def _contents(self, task: FileScanTask) -> Iterator[tuple[str, Slot]]:
        table, file = self._table, task.file
        execution_id = self._only(file, EXECUTION_ID)
        is_as_written = not task.delete_files and file.spec_id == table.spec().spec_id
        if execution_id and self._only(file, SOURCE_KEY) and is_as_written:
            yield execution_id, self._slot(file)
            return
        # Another engine has compacted it, or wrote it.
        names = list(dict.fromkeys([EXECUTION_ID, SOURCE_KEY, *self._columns]))
        scan = ArrowScan(table.metadata, table.io, table.schema().select(*names), AlwaysTrue())
        for batch in scan.to_record_batches([task]):
            for row in pa.table(batch).group_by(names).aggregate([]).to_pylist():
                partition = partition_of(table, [row[name] for name in self._columns])
                source = row[SOURCE_KEY] if self._by_source else None
                yield row[EXECUTION_ID] or "", (source, partition)

    def _rows_in(self, slots: Collection[Slot]) -> BooleanExpression:
        by_source: dict[str | None, list[BooleanExpression]] = defaultdict(list)
        for source, partition in slots:
            terms = [_equal(name, partition[at]) for at, name in enumerate(self._columns)]
            by_source[source].append(_joined(And, terms))
        return _joined(
            Or,
            [
                And(_equal(SOURCE_KEY, key) if self._by_source else AlwaysTrue(), _joined(Or, each))
                for key, each in by_source.items()
            ],
        )


def _bounds(file: DataFile) -> tuple[dict[int, bytes], dict[int, bytes]]:
    return file.lower_bounds, file.upper_bounds
