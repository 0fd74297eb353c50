"""Reads and writes Avro container files."""

import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

import cramjam
import pyarrow as pa
from pyarrow import types

from tpf.formats.arrow_values import AWARE, NAIVE, decimal_type, python_rows
from tpf.formats.faults import Faults, shown
from tpf.formats.json_objects import check_limits
from tpf.formats.table_files import check_schema, refusing_damage
from tpf.formats.unpacking import Part
from tpf.model.errors import InvalidData, PermanentError

try:
    import fastavro
except ImportError:
    raise PermanentError("Avro needs an extra: install tpf-pipeline[avro].") from None

# Writers draw this at random. A fixed one gives equal bytes for equal records.
_SYNC_MARKER = bytes.fromhex("9c1e5b7af04d4836a2d7e3106bc8f495")
_CODECS = {"gzip": "deflate", "zstd": "zstandard", "none": "null"}
_PRIMITIVES = {"boolean": pa.bool_(), "long": pa.int64(), "double": pa.float64()}
_PRIMITIVES |= {"string": pa.string(), "bytes": pa.binary(), "int": pa.int32()}
_PRIMITIVES |= {"float": pa.float32()}
_LOGICAL = {"date": pa.date32(), "time-micros": pa.time64("us")}
_LOGICAL |= {"timestamp-micros": AWARE, "local-timestamp-micros": NAIVE}
_DAMAGE = (
    ValueError,
    EOFError,
    LookupError,
    OverflowError,
    zlib.error,
    cramjam.DecompressionError,
    fastavro.schema.SchemaParseException,
)


def avro_objects(part: Part, model: Any, faults: Faults) -> Iterator[tuple[int, dict[str, Any]]]:
    rows, size = count(1), 0
    if not (names := list(avro_types(part))):
        return
    check_schema(part, model, names)
    with part.binary() as stream, refusing_damage(part, *_DAMAGE):
        blocks: Iterable[Any] = fastavro.block_reader(stream)
        for block in blocks:
            size += block.bytes_.getbuffer().nbytes
            part.check_size(size)
            for record in block:
                row = next(rows)
                check_limits(record, faults, row)
                yield row, record


def avro_types(part: Part) -> dict[str, pa.DataType]:
    """What the file's schema says of each column. Nested types are left to the values."""
    with part.seekable() as stream, refusing_damage(part, *_DAMAGE):
        if not stream.read(1):
            return {}
        stream.seek(0)
        schema: Any = fastavro.reader(stream).writer_schema
    if not isinstance(schema, dict) or "fields" not in schema:
        raise part.faults.error("its Avro schema is not a record.")
    return {field["name"]: _arrow_type(field["type"]) for field in schema["fields"]}


def _arrow_type(avro: Any) -> pa.DataType:
    if isinstance(avro, list):
        others = [each for each in avro if each != "null"]
        return _arrow_type(others[0]) if len(others) == 1 else pa.null()
    if isinstance(avro, str):
        return _PRIMITIVES.get(avro, pa.null())
    if avro.get("logicalType") == "decimal":
        return decimal_type(1, avro.get("scale", 0))
    if "logicalType" in avro:
        return _LOGICAL.get(avro["logicalType"], pa.null())
    return _arrow_type(avro["type"])


def write_avro(
    sink: Any, schema: pa.Schema, batches: Iterable[pa.RecordBatch], compression: str
) -> None:
    avro = _record(schema, count(1))
    records = (record for batch in batches for record in python_rows(batch))
    codec = _CODECS.get(compression, compression)
    try:
        fastavro.writer(sink, avro, records, codec, 2**16, sync_marker=_SYNC_MARKER)
    except ValueError as error:
        raise InvalidData(f"The records cannot be written as Avro: {error}") from None


def _record(fields: Iterable[pa.Field], numbers: Iterator[int]) -> dict[str, Any]:
    name, found = f"Record{next(numbers)}", []
    for field in fields:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", field.name):
            raise InvalidData(
                f"Avro cannot name a column {shown(field.name)}: it allows letters, digits and "
                "underscores. Declare a type for the records, or rename the column in a step."
            )
        kind = ["null", _avro_type(field.name, field.type, numbers)]
        found.append({"name": field.name, "type": kind, "default": None})
    return {"type": "record", "name": name, "fields": found}


def _avro_type(name: str, kind: pa.DataType, numbers: Iterator[int]) -> Any:
    if types.is_struct(kind):
        return _record(kind, numbers)
    if types.is_map(kind) and kind.key_type == pa.string():
        return {"type": "map", "values": ["null", _avro_type(name, kind.item_type, numbers)]}
    if types.is_list(kind) or types.is_large_list(kind):
        return {"type": "array", "items": ["null", _avro_type(name, kind.value_type, numbers)]}
    if types.is_decimal(kind):
        digits = {"precision": kind.precision, "scale": kind.scale}
        return {"type": "bytes", "logicalType": "decimal", **digits}
    if types.is_timestamp(kind):
        kind = AWARE if kind.tz else NAIVE
    elif types.is_time(kind):
        kind = pa.time64("us")
    elif types.is_integer(kind) and kind not in (pa.int32(), pa.uint64()):
        kind = pa.int64()
    kind = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}.get(kind, kind)
    for logical, each in _LOGICAL.items():
        if each == kind:
            return {"type": "int" if logical == "date" else "long", "logicalType": logical}
    for primitive, each in _PRIMITIVES.items():
        if each == kind:
            return primitive
    raise InvalidData(f"Avro cannot hold the column {shown(name)} ({kind}). Cast it in a step.")
