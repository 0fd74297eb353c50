"""Describes a file's records as a `types:` block to paste into a pipeline."""

import json
import keyword
import re
import unicodedata
from pathlib import Path

import pyarrow as pa
from pyarrow import types

from tpf.formats.options import ReadOptions
from tpf.formats.reading import FilePath, read_batches
from tpf.model.errors import InvalidData

_NAMES = [
    (types.is_boolean, "bool"),
    (types.is_integer, "int64"),
    (types.is_decimal, "decimal"),
    (types.is_floating, "float64"),
    (types.is_date, "date"),
    (types.is_timestamp, "timestamp"),
    (types.is_time, "time"),
    (types.is_binary, "bytes"),
]


def infer_types_block(path: FilePath, options: ReadOptions) -> str:
    """Looks at every row. A field is optional if any row leaves it empty."""
    schema = None
    optional: set[tuple[str, ...]] = set()
    for batch in read_batches(path, None, options, reject=lambda row, reason: None):
        schema = batch.schema
        for name, column in zip(schema.names, batch.columns, strict=True):
            _find_nulls(column, (name,), optional)
    if schema is None:
        raise InvalidData(f"{path}: it has no rows to infer types from.")
    blocks: dict[str, list[str]] = {}

    def describe(label: str, fields: list[pa.Field], within: tuple[str, ...]) -> str:
        name = "".join(word.capitalize() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", label))
        name = name or "Record"
        while name in blocks:
            name += "Item"
        lines = blocks[name] = [f"  {name}:", "    fields:"]
        for field in fields:
            place, kind, key = (*within, field.name), field.type, "type"
            if types.is_list(kind) and not types.is_list(kind.value_type):
                kind, key = kind.value_type, "repeated"
            if types.is_struct(kind):
                spelled = describe(field.name, list(kind), place)
            else:
                other = "json" if types.is_nested(kind) else "string"
                spelled = next((each for test, each in _NAMES if test(kind)), other)
            if key == "type" and place not in optional:
                lines.append(f"      - [{_field_name(field.name)}, {spelled}]")
            else:
                more = ", optional: true" if place in optional else ""
                lines.append(f"      - {{name: {_field_name(field.name)}, {key}: {spelled}{more}}}")
        return name

    describe(Path(path).name.split(".")[0], list(schema), ())
    return "\n".join(["types:", *(line for lines in blocks.values() for line in lines), ""])


def _find_nulls(column: pa.Array, place: tuple[str, ...], found: set[tuple[str, ...]]) -> None:
    if column.null_count:
        found.add(place)
    if types.is_list(column.type):
        column = column.flatten()
    if types.is_struct(column.type):
        for field, inner in zip(column.type, column.drop_null().flatten(), strict=True):
            _find_nulls(inner, (*place, field.name), found)


def _field_name(column: str) -> str:
    """A name that is an attribute where it can be, and still binds to the column."""
    name = re.sub(r"[\s\-]+", "_", unicodedata.normalize("NFKC", column)).strip("_")
    name = name if re.match(r"[a-z]", name) else name.lower()
    name += "_" if keyword.iskeyword(name) else ""
    is_bare = name.isidentifier() and name.lower() not in ("true", "false", "null")
    return name if is_bare else json.dumps(name, ensure_ascii=False)
