"""Creates a table, adds columns to it, and checks that it is partitioned as the target says."""

from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
from pyiceberg import exceptions
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.partitioning import PARTITION_FIELD_ID_START, PartitionField, PartitionSpec
from pyiceberg.schema import assign_fresh_schema_ids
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
    parts = tuple(place.name.split("."))
    for depth in range(1, len(parts)):
        with suppress(IntegrityError):
            catalog.create_namespace_if_not_exists(parts[:depth])
    schema = assign_fresh_schema_ids(catalog._convert_schema_if_needed(columns))
    fields = [
        PartitionField(schema.find_field(name).field_id, number, IdentityTransform(), name)
        for number, name in enumerate(partition_by, PARTITION_FIELD_ID_START)
    ]
    with suppress(exceptions.TableAlreadyExistsError):
        spec = PartitionSpec(*fields)
        catalog.create_table(place.name, schema, place.location, spec, properties=_PROPERTIES)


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
