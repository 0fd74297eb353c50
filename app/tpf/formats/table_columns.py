"""Fits rows to a table's columns: by name, and only where no value is altered."""

from collections.abc import Iterable

import pyarrow as pa
from pyarrow import types

from tpf.formats.faults import shown
from tpf.formats.fields import folded
from tpf.model.errors import InvalidData

_SPELLED = {"int64": "long", "int32": "int", "date32[day]": "date", "bool": "boolean"}


def match(name: str, names: Iterable[str]) -> str | None:
    """The one of `names` that is `name`, or else differs only in case and spacing."""
    alike = [each for each in names if folded(each) == folded(name)]
    return name if name in alike else alike[0] if len(alike) == 1 else None


def _pairs(given: Iterable[pa.Field], held: Iterable[pa.Field]) -> dict[str, str]:
    """For each of the table's fields, the name of the given one that fills it."""
    names, found = [field.name for field in held], dict[str, str]()
    for field in sorted(given, key=lambda field: field.name not in names):
        if (name := match(field.name, names)) in found:
            raise InvalidData(
                f"The columns {shown(found[name])} and {shown(field.name)} would both fill the "
                f"table's column {shown(name)}. Rename one."
            )
        if name is not None:
            found[name] = field.name
    return found


def additions(given: Iterable[pa.Field], held: Iterable[pa.Field], at: str = "") -> list[pa.Field]:
    """The fields that the table lacks, nested ones inside their parents. Refuses a misfit."""
    own = {field.name: field for field in held}
    places = {name: own[place] for place, name in _pairs(given, own.values()).items()}
    found = []
    for field in given:
        if (place := places.get(field.name)) is None:
            found.append(pa.field(field.name, _storable(field.type, at + field.name)))
        elif (more := _added(field.type, place.type, at + place.name)) is not None:
            found.append(pa.field(place.name, more, place.nullable))
    return found


def _added(given: pa.DataType, held: pa.DataType, name: str) -> pa.DataType | None:
    if types.is_struct(given) and types.is_struct(held):
        return pa.struct(more) if (more := additions(given, held, f"{name}.")) else None
    if _is_list(given) and _is_list(held):
        inner = _added(given.value_type, held.value_type, name)
        return inner and pa.list_(pa.field("element", inner, held.value_field.nullable))
    if not _fits(_storable(given, name), _storable(held, name)):
        raise _misfit(name, given, held)
    return None


def _misfit(name: str, given: pa.DataType, held: pa.DataType) -> InvalidData:
    return InvalidData(
        f"The column {shown(name)} is {_spelled(given)}, but the table has it as "
        f"{_spelled(held)}. Declare the rows' type under input.emits, or change the table."
    )


def _fits(given: pa.DataType, held: pa.DataType) -> bool:
    """Between numbers, each value decides."""
    is_exact = types.is_integer(given) or types.is_decimal(given)
    if types.is_integer(held) or types.is_decimal(held):
        return bool(is_exact)
    if held == pa.float64():
        return bool(is_exact or types.is_floating(given))
    return bool(given == held or (types.is_integer(given) and held == pa.string()))


def _is_list(kind: pa.DataType) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _storable(kind: pa.DataType, name: str) -> pa.DataType:
    """The type of Iceberg's that holds these values."""
    if types.is_struct(kind):
        return pa.struct(additions(kind, (), f"{name}."))
    if _is_list(kind):
        return pa.list_(_storable(kind.value_type, name))
    if types.is_map(kind):
        return pa.map_(_storable(kind.key_type, name), _storable(kind.item_type, name))
    if types.is_integer(kind):
        return pa.decimal128(20, 0) if kind == pa.uint64() else pa.int64()
    if types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if types.is_decimal(kind) and kind.precision <= 38 and kind.scale >= 0:
        return pa.decimal128(kind.precision, kind.scale)
    if kind in (pa.float32(), pa.float64(), pa.uuid()):
        return kind
    for alike, storable in (
        (types.is_string(kind) or kind in (pa.large_string(), pa.string_view()), pa.string()),
        (types.is_binary(kind) or types.is_large_binary(kind), pa.binary()),
        (types.is_fixed_size_binary(kind), pa.binary()),
        (types.is_boolean(kind), kind),
        (types.is_date(kind), pa.date32()),
        (types.is_time(kind), pa.time64("us")),
    ):
        if alike:
            return storable
    raise InvalidData(f"The column {shown(name)} is {kind}, which a table cannot hold. Convert it.")


def _spelled(kind: pa.DataType) -> str:
    if types.is_nested(kind):
        return "struct" if types.is_struct(kind) else "list" if _is_list(kind) else "map"
    return _SPELLED.get(str(kind), str(kind).removeprefix("large_").replace("128", ""))


class Fitting:
    """Turns batches of one schema into the table's columns. Those that they lack are null."""

    def __init__(self, given: pa.Schema, held: pa.Schema) -> None:
        self._held = held
        self._names = _pairs(given, held)

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        arrays = [
            _fitted(batch[name] if name else pa.nulls(len(batch)), field, field.name)
            for field in self._held
            for name in [self._names.get(field.name)]
        ]
        for field, array in zip(self._held, arrays, strict=True):
            if array.null_count and not field.nullable:
                raise InvalidData(f"The table needs a value for {shown(field.name)} in every row.")
        return pa.RecordBatch.from_arrays(arrays, schema=self._held)


def _fitted(array: pa.Array, field: pa.Field, name: str) -> pa.Array:
    kind = field.type
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    if any(is_one(kind) != is_one(array.type) for is_one in (types.is_struct, _is_list)):
        raise _misfit(name, array.type, kind)
    if types.is_struct(kind):
        names, children = _pairs(array.type, kind), []
        for each in kind:
            child = array.field(names[each.name]) if each.name in names else pa.nulls(len(array))
            children.append(_fitted(child, each, f"{name}.{each.name}"))
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=array.is_null())
    try:
        if _is_list(kind):
            whole = pa.concat_arrays([array.cast(pa.large_list(array.type.value_type))])
            values = _fitted(whole.values, kind.value_field, name)
            lists = pa.LargeListArray.from_arrays(whole.offsets, values, mask=whole.is_null())
            return lists.cast(kind)
        if types.is_decimal(array.type) and types.is_floating(kind):
            array = array.cast(pa.string())  # Arrow's direct cast does not round to the nearest.
        if types.is_integer(array.type) and types.is_decimal(kind):
            array = array.cast(pa.decimal128(20, 0))
        return array.cast(kind)
    except pa.ArrowException as error:
        raise InvalidData(
            f"The column {shown(name)} has a value that the table's {_spelled(kind)} cannot hold "
            f"unaltered ({error}). Correct the value, or load a table with a wider type."
        ) from None
