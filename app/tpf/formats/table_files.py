"""Reads Parquet and ORC files, which carry their own schema."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from tpf.formats.arrow_binding import ArrowBinding, Seen
from tpf.formats.arrow_values import python_rows
from tpf.formats.faults import Faults
from tpf.formats.fields import Field, check_columns, fields_of, wanted_columns
from tpf.formats.spool import Stash
from tpf.formats.unpacking import Part

_BATCH_BYTES = 2**22


def table_objects(part: Part, model: Any, faults: Faults) -> Iterator[tuple[int, dict[str, Any]]]:
    count = 0
    for batch in _batches(part, model):
        for start in range(0, batch.num_rows, 2048):
            yield from enumerate(python_rows(batch.slice(start, 2048)), count + start + 1)
        count += batch.num_rows


def bound_batches(part: Part, model: Any) -> Iterator[pa.RecordBatch] | None:
    """None if some value needs the row path."""
    if model is dict:
        return _batches(part, model)
    stash = Stash()
    for batch in _batches(part, model):
        binding, kinds = ArrowBinding(model, batch.schema.names), batch.schema.types
        if not binding.fits(list(map(_seen, batch.columns)), from_text=False):
            return None
        bound = binding.batch(batch.columns, kinds, from_text=False)
        stash.add(bound, bound.nbytes)
    return stash.drain()


def _seen(column: pa.Array) -> Seen:
    ends = pc.min_max(column).as_py().values() if pa.types.is_integer(column.type) else ()
    return Seen(column.type, column.null_count > 0, [end for end in ends if end is not None])


def check_schema(part: Part, model: Any, names: list[str]) -> None:
    fields = [Field(n, "", annotation=Any) for n in names] if model is dict else fields_of(model)
    check_columns(wanted_columns(fields, part.options.expected_columns), names, part.faults)


@contextmanager
def refusing_damage(part: Part, *errors: type[Exception]) -> Iterator[None]:
    caught: tuple[type[Exception], ...] = (OSError, *errors)
    try:
        yield
    except caught as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        raise part.faults.error(
            f"it cannot be read as {part.format} ({str(error).strip()}). "
            "Have it sent again, or correct `format`."
        ) from None


def _batches(part: Part, model: Any) -> Iterator[pa.RecordBatch]:
    limits, faults, size = part.options.limits, part.faults, 0
    with part.seekable() as stream, refusing_damage(part, pa.ArrowException):
        if not stream.read(1):
            return
        schema, batches = _parquet(part, stream) if part.format == "parquet" else _orc(stream)
        check_schema(part, model, schema.names)
        if 1 + max(map(_depth, schema.types), default=0) > limits.max_nesting:
            raise faults.past("max_nesting", "the nesting")
        for batch in batches:
            size += batch.nbytes
            if limits.max_decompressed_bytes:
                part.check_size(size)
            for name, column in zip(schema.names, batch.columns, strict=True):
                if (
                    column.nbytes > limits.max_cell_bytes
                    and _longest(column) > limits.max_cell_bytes
                ):
                    raise faults.past("max_cell_bytes", f'a cell of "{name}"')
            if batch.num_rows:
                yield batch


def _parquet(part: Part, stream: IO[bytes]) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
    groups = [file.metadata.row_group(n) for n in range(file.num_row_groups)]
    part.check_size(sum(group.total_byte_size for group in groups))

    def batches() -> Iterator[pa.RecordBatch]:
        for number, group in enumerate(groups):
            rows = _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
            yield from file.iter_batches(min(max(rows, 1), 2**16), [number], use_threads=False)

    return file.schema_arrow, batches()


def _orc(stream: IO[bytes]) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    from pyarrow import orc

    file = orc.ORCFile(stream)
    return file.schema, map(file.read_stripe, range(file.nstripes))


def _depth(kind: pa.DataType) -> int:
    return max((1 + _depth(kind.field(n).type) for n in range(kind.num_fields)), default=0)


def _longest(column: pa.Array) -> int:
    kind = column.type
    if kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
        return pc.max(pc.binary_length(column)).as_py() or 0
    if pa.types.is_struct(kind):
        return max(map(_longest, column.flatten()), default=0)
    return _longest(column.values) if hasattr(column, "values") else 0
