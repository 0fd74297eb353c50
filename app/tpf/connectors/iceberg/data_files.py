"""Writes a round's Parquet files beside a table, where no reader sees them until a commit."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, count, takewhile
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import (
    compute_statistics_plan,
    data_file_statistics_from_parquet_metadata,
    parquet_path_to_id_mapping,
)
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    write_manifest,
)
from pyiceberg.partitioning import partition_record_value
from pyiceberg.table import Table
from pyiceberg.typedef import Record

from tpf.connectors.iceberg.definition import EXECUTION_ID, SOURCE_KEY, partition_columns

_FILE_BYTES = 2**29
"""Of rows in memory, past which a partition gets another file."""


def _data_path(table: Table, round_: str, number: int) -> str:
    return f"{table.location()}/data/{round_}-{number:05}.parquet"


def _list_path(table: Table, round_: str) -> str:
    return f"{table.location()}/metadata/{round_}-staged.avro"


def partition_of(table: Table, values: Sequence[Any]) -> Record:
    fields, schema = table.spec().fields, table.schema()
    pairs = zip(fields, values, strict=True)
    return Record(*(partition_record_value(field, value, schema) for field, value in pairs))


class DataFiles:
    """Files are numbered without gaps, so that `remove` finds them with no listing."""

    def __init__(self, table: Table, round_: str) -> None:
        self.size = 0
        self._table = table
        self._round = round_
        self._files: list[DataFile] = []
        schema, properties = table.schema(), table.properties
        # With whole bounds, replacing a source's rows drops files and need not read them.
        exact = (SOURCE_KEY, EXECUTION_ID, *partition_columns(table))
        metrics = {f"write.metadata.metrics.column.{name}": "full" for name in exact}
        self._statistics = compute_statistics_plan(schema, properties | metrics)
        self._field_ids = parquet_path_to_id_mapping(schema)
        codec = properties.get("write.parquet.compression-codec", "zstd")
        self._codec = "none" if codec == "uncompressed" else codec

    def write(
        self, values: Sequence[Any], groups: Iterable[pa.Table], repetitive: Sequence[str]
    ) -> None:
        """One partition's rows. Columns that are `repetitive` get a dictionary."""
        groups = iter(groups)
        for first in groups:
            self._write_file(partition_of(self._table, values), first, groups, repetitive)

    def _write_file(
        self, partition: Record, first: pa.Table, rest: Iterator[pa.Table], repetitive: Any
    ) -> None:
        table, footers, taken = self._table, list[pq.FileMetaData](), 0
        path = _data_path(table, self._round, len(self._files))
        with table.io.new_output(path).create(overwrite=True) as file:
            with pq.ParquetWriter(
                file,
                first.schema,
                compression=self._codec,
                use_dictionary=repetitive,
                store_decimal_as_integer=True,
                store_schema=False,
                metadata_collector=footers,
            ) as writer:
                for group in chain([first], rest):
                    writer.write_table(group)
                    if (taken := taken + group.nbytes) > _FILE_BYTES:
                        break
            size = file.tell()
        found = data_file_statistics_from_parquet_metadata(
            footers[0], self._statistics, self._field_ids
        )
        self.size += size
        self._files.append(
            DataFile.from_args(
                _table_format_version=table.format_version,
                content=DataFileContent.DATA,
                file_path=path,
                file_format=FileFormat.PARQUET,
                partition=partition,
                file_size_in_bytes=size,
                **found.to_serialized_dict(),
            )
        )

    def finish(self) -> None:
        """Lists the files in a manifest, from which any process can commit them."""
        if not self._files:
            return
        table, version = self._table, self._table.format_version
        output = table.io.new_output(_list_path(table, self._round))
        with write_manifest(version, table.spec(), table.schema(), output, 0, "null") as writer:
            for file in self._files:
                status = ManifestEntryStatus.ADDED
                writer.add(ManifestEntry.from_args(version, status=status, data_file=file))


def staged_files(table: Table, round_: str) -> list[DataFile] | None:
    """None if they are gone."""
    manifest = ManifestFile.from_args(
        manifest_path=_list_path(table, round_),
        partition_spec_id=table.spec().spec_id,
        sequence_number=0,
        added_snapshot_id=0,
    )
    try:
        files = [entry.data_file for entry in manifest.fetch_manifest_entry(table.io)]
    except FileNotFoundError:
        return None
    # A table's own maintenance takes old staging for orphans.
    return files if all(table.io.new_input(file.file_path).exists() for file in files) else None


def remove_list(table: Table, round_: str) -> None:
    with suppress(FileNotFoundError):
        table.io.delete(_list_path(table, round_))


def remove(table: Table, round_: str) -> None:
    remove_list(table, round_)
    paths = (_data_path(table, round_, number) for number in count())
    for path in reversed(list(takewhile(lambda p: table.io.new_input(p).exists(), paths))):
        with suppress(FileNotFoundError):
            table.io.delete(path)
