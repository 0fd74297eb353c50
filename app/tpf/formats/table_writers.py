"""Writes Parquet, ORC and Avro, once the last record has settled the schema."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa

from tpf.formats.arrow_values import as_array, declared_types
from tpf.formats.options import WriteOptions
from tpf.formats.spool import Spool
from tpf.model.errors import InvalidData

_GROUP_BYTES = 2**24


class TableWriter(Spool):
    def __init__(
        self, emit: Callable[[bytes], None], options: WriteOptions, columns: Sequence[type]
    ) -> None:
        super().__init__(declared_types(columns))
        self._sink, self._options = _Sink(emit), options

    def close(self) -> None:
        form, compression = self._options.format, self._options.compression or "snappy"
        try:
            if form == "avro":
                from tpf.formats.avro_files import write_avro

                write_avro(self._sink, self.schema(), self.batches(), compression)
            else:
                write = _write_parquet if form == "parquet" else _write_orc
                write(self._sink, _groups(self.schema(), self.batches()), compression)
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise InvalidData(f"The records cannot be written as {form}: {error}") from None
        finally:
            self._sink.disconnect()


def _groups(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """At least one table, so that an empty file has its schema too."""
    held: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        if size >= _GROUP_BYTES:
            yield pa.Table.from_batches(held, schema)
            held, size = [], 0
        held.append(batch)
        size += batch.nbytes
    yield pa.Table.from_batches(held, schema)


def repetitive_columns(rows: pa.Table) -> list[str]:
    """Building a dictionary for ids or amounts takes longer than the rest of the writing."""
    sample = rows.slice(0, 2048)
    return [
        field.name
        for field, column in zip(rows.schema, sample.columns, strict=True)
        if not pa.types.is_nested(field.type) and len(column.unique()) < 0.8 * len(column)
    ]


def _write_parquet(sink: Any, groups: Iterator[pa.Table], compression: str) -> None:
    import pyarrow.parquet as pq

    first = next(groups)
    # No `with`: after a failure, no footer may make the file look whole.
    writer = pq.ParquetWriter(
        sink, first.schema, compression=compression, use_dictionary=repetitive_columns(first)
    )
    for group in chain([first], groups):
        writer.write_table(group)
    writer.close()


def _write_orc(sink: Any, groups: Iterator[pa.Table], compression: str) -> None:
    from pyarrow import orc

    codec = {"gzip": "zlib", "none": "uncompressed"}.get(compression, compression)
    writer = orc.ORCWriter(sink, compression=codec, stripe_size=_GROUP_BYTES)
    for group in groups:
        schema = pa.schema({field.name: _orc_type(field.type) for field in group.schema})
        for batch in group.to_batches() or [pa.RecordBatch.from_pylist([], group.schema)]:
            columns = zip(schema, batch.columns, strict=True)
            arrays = [as_array(field.name, column, field.type) for field, column in columns]
            writer.write(pa.Table.from_arrays(arrays, schema=schema))
    writer.close()


def _orc_type(kind: pa.DataType) -> pa.DataType:
    """ORC has no time of day and nothing unsigned, and its timestamps are read as nanoseconds."""
    if pa.types.is_struct(kind):
        return pa.struct({field.name: _orc_type(field.type) for field in kind})
    if pa.types.is_list(kind):
        return pa.list_(_orc_type(kind.value_type))
    if pa.types.is_timestamp(kind):
        return pa.timestamp("ns", kind.tz)
    if pa.types.is_unsigned_integer(kind):
        return pa.int64()
    return pa.string() if pa.types.is_time(kind) else kind


class _Sink(io.RawIOBase):
    def __init__(self, emit: Callable[[bytes], None]) -> None:
        self._emit: Callable[[bytes], None] | None = emit
        self._position = 0

    def disconnect(self) -> None:
        """An abandoned writer writes its footer when it is collected. That must go nowhere."""
        self._emit = None

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, data: Any) -> int:
        if self._emit:
            self._emit(bytes(data))
        self._position += len(data)
        return len(data)
