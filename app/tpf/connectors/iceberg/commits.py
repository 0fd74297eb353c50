"""Adds a round's files to a table in one commit, which lands only on the state it was made for.

The commit leaves a marker among the table's properties. Unlike a snapshot's summary, that outlives
expiry and compaction, so whoever tries the same round again can see that it has landed.
"""

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence

from pyiceberg.exceptions import CommitFailedException
from pyiceberg.expressions import AlwaysFalse, BooleanExpression, Or
from pyiceberg.manifest import DataFile
from pyiceberg.table import Table, Transaction
from pyiceberg.table.metadata import TableMetadata

from tpf.connectors.iceberg.replacing import Later, Replacement, of_executions

_MARKER = "tpf.commit."

warnings.filterwarnings("ignore", "Delete operation did not match any records")


class _Transaction(Transaction):
    """pyiceberg copies every snapshot at each of its many looks at the metadata."""

    _known: tuple[object, TableMetadata] | None = None

    @property
    def table_metadata(self) -> TableMetadata:
        if not self._updates:
            return self._table.metadata
        if self._known is None or self._known[0] is not self._updates:
            self._known = (self._updates, super().table_metadata)
        return self._known[1]


def markers(table: Table) -> dict[str, str]:
    found = table.properties.items()
    return {name.removeprefix(_MARKER): value for name, value in found if name.startswith(_MARKER)}


def has_rows_of(table: Table, execution_ids: Iterable[str]) -> bool:
    return any(table.scan(of_executions(execution_ids)).plan_files())


def commit(
    table: Table,
    files: Sequence[DataFile],
    mode: str,
    *,
    later: Later,
    earlier: Collection[str],
    marker: tuple[str, str],
    spent: Collection[str],
    summary: Mapping[str, str],
) -> bool:
    """False if another commit came first.

    The rows of the executions in `earlier` are deleted, and the markers in `spent` removed.
    """
    doomed: BooleanExpression = AlwaysFalse()
    if mode != "append" and files:
        files, doomed = Replacement(table, by_source=mode == "replaceSource").plan(files, later)
    if earlier and has_rows_of(table, earlier):
        doomed = Or(doomed, of_executions(earlier))
    # pyiceberg's own retry would add the files again without looking for the marker.
    properties = table.properties | {"commit.retry.num-retries": "0"}
    table.metadata = table.metadata.model_copy(update={"properties": properties})
    transaction = _Transaction(table)
    if doomed != AlwaysFalse():
        transaction.delete(doomed, dict(summary))
    # Also with no files: moving the branch on is what makes a rival's commit fail.
    with transaction.update_snapshot(dict(summary)).merge_append() as append:
        for file in files:
            append.append_data_file(file)
    if spent := [_MARKER + key for key in spent if key != marker[0]]:
        transaction.remove_properties(*spent)
    transaction.set_properties({_MARKER + marker[0]: marker[1]})
    try:
        transaction.commit_transaction()
    except CommitFailedException:
        return False
    return True
