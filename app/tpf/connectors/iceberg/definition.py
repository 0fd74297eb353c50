"""Creates a table, adds columns to it, and checks that it is partitioned as the target says."""

from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
from pyiceberg import exceptions
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.table import Table
from pyiceberg.transforms import IdentityTransform
from sqlalchemy.exc import IntegrityError

from tpf.connectors.iceberg.catalog import TablePlace
from tpf.model.errors import PermanentError

SOURCE_KEY = "_source_key"
EXECUTION_ID = "_execution_id"

_PROPERTIES = {
    "commit.manifest-merge.enabled": "true",
    "write.metadata.delete-after-commit.enabled": "true",
    "write.parquet.compression-codec": "snappy",
}


def columns_of(table: Table) -> pa.Schema:
    """With the field ids that a data file must carry."""
    return schema_to_pyarrow(table.schema())


def create(place: TablePlace, columns: pa.Schema, partition_by: Sequence[str]) -> None:
    """Does nothing if another process was first."""
    catalog = place.catalog()
    with suppress(IntegrityError):
        catalog.create_namespace_if_not_exists(place.name.rpartition(".")[0])
    with (
        suppress(exceptions.TableAlreadyExistsError, exceptions.CommitFailedException),
        catalog.create_table_transaction(
            place.name, columns, place.location, properties=_PROPERTIES
        ) as transaction,
        transaction.update_spec() as spec,
    ):
        for name in partition_by:
            spec.add_identity(name)


def add_columns(table: Table, columns: pa.Schema) -> None:
    """Does nothing if another process changed the table meanwhile."""
    with suppress(exceptions.CommitFailedException), table.update_schema() as update:
        update.union_by_name(columns)


def partition_columns(table: Table) -> list[str]:
    name_of = table.schema().find_column_name
    found = []
    for field in table.spec().fields:
        if not isinstance(field.transform, IdentityTransform):
            raise PermanentError(
                f"The table {'.'.join(table.name())} is partitioned by {field.transform} of "
                f'"{name_of(field.source_id)}". Only partitions by a column\'s own value can be '
                "written: load another table."
            )
        found.append(name_of(field.source_id) or field.name)
    return found
