"""Divides Arrow batches among groups and among parts."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from tpf.formats.faults import listed
from tpf.model.errors import InvalidData

_WIDEST_ESCAPE = 6
_WIDEST_SCALAR = 48


def by_column(batch: pa.RecordBatch, name: str) -> Iterator[tuple[object, pa.RecordBatch]]:
    """Each value with its rows in order. They are copies: a slice would keep the batch alive."""
    if name not in batch.schema.names:
        raise InvalidData(f'grouping.by: there is no "{name}" among {listed(batch.schema.names)}.')
    column = batch.column(name)
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    coded = column.dictionary_encode(null_encoding="encode")
    order, start = pc.sort_indices(coded.indices), 0
    counts = pc.value_counts(coded.indices).field("counts").to_pylist()
    for value, count in zip(coded.dictionary.to_pylist(), counts, strict=True):
        yield value, batch.take(order.slice(start, count))
        start += count


def head_within(batch: pa.RecordBatch, room: float) -> pa.RecordBatch:
    """The first rows that take less than `room` bytes however they are written, or else one."""
    per_row = sum(_WIDEST_SCALAR + len(name.encode()) for name in batch.schema.names)
    rows = int(min(batch.num_rows, room // max(per_row, 1)))
    while rows > 1 and rows * per_row + _WIDEST_ESCAPE * batch.slice(0, rows).nbytes >= room:
        rows //= 2
    return batch.slice(0, max(rows, 1))


def encode(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def decode(data: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(data).read_next_batch()
