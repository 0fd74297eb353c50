"""Holds a table until its last row has been seen, so that its types never change late."""

import pickle
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import IO, Any

import pyarrow as pa

from tpf.formats.arrow_values import AWARE, NAIVE, as_array, settled, type_in, type_of, widen
from tpf.formats.rendering import plain_record
from tpf.model.errors import InvalidData

_IN_MEMORY = 2**24
_CHUNK_BYTES = 2**21


class Stash:
    """A queue that overflows into a temporary file, which has no name and so cannot be left."""

    def __init__(self) -> None:
        self._held: list[Any] = []
        self._size = 0
        self._file: IO[bytes] | None = None
        self._spilled = 0

    def add(self, entry: Any, size: int) -> None:
        self._size += size
        if self._size <= _IN_MEMORY:
            self._held.append(entry)
            return
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        pickle.dump(entry, self._file, protocol=5)
        self._spilled += 1

    def drain(self) -> Iterator[Any]:
        try:
            self._held.reverse()
            while self._held:
                yield self._held.pop()
            if self._file:
                self._file.seek(0)
                for _ in range(self._spilled):
                    yield pickle.load(self._file)
        finally:
            self.close()

    def close(self) -> None:
        self._held = []
        if self._file:
            self._file.close()

    __del__ = close


class Spool:
    """Takes records and batches of any columns, and gives back batches of one schema."""

    def __init__(self, declared: Mapping[str, pa.DataType]) -> None:
        self._declared = declared
        self._seen = dict.fromkeys(declared, pa.null())
        self._filled = dict(declared)
        self._stash = Stash()
        self._rows: list[dict[str, Any]] = []
        self._size = 0

    def add_record(self, record: Mapping[str, Any]) -> None:
        row = plain_record(record)
        self._rows.append(row)
        self._size += _size_of(row.values())
        if self._size > _CHUNK_BYTES:
            self._store_rows()

    def add_batch(self, batch: pa.RecordBatch) -> None:
        self._store_rows()
        names = batch.schema.names
        columns = {}
        for name, column in zip(names, batch.columns, strict=True):
            if pa.types.is_dictionary(column.type):
                column = column.dictionary_decode()
            elif column.get_total_buffer_size() > 2 * column.nbytes:
                # A slice would keep, and pickle, the whole array that it was cut from.
                column = pa.concat_arrays([column])
            columns[name] = column
            self._note(name, column.type, type_in(column))
        self._stash.add((batch.num_rows, columns), batch.nbytes + 512 * len(names))

    def schema(self) -> pa.Schema:
        self._store_rows()
        fields = {}
        for name, seen in self._seen.items():
            declared = self._declared.get(name, pa.null())
            # `datetime` does not say whether there is a zone: the values do.
            zoned = declared == NAIVE and widen(AWARE, seen) != pa.string() and seen != pa.null()
            fields[name] = settled(seen if zoned else widen(declared, seen))
        return pa.schema(fields)

    def known_fields(self) -> list[pa.Field]:
        """The schema less each field, nested or not, that has no value and no declared type."""
        return _known(self.schema(), self._filled)

    def batches(self) -> Iterator[pa.RecordBatch]:
        schema = self.schema()
        for count, columns in self._stash.drain():
            if count and not schema:
                raise InvalidData("Records with no fields cannot be held in a table.")
            arrays = [
                as_array(f.name, columns[f.name], f.type)
                if f.name in columns
                else pa.nulls(count, f.type)
                for f in schema
            ]
            if count:
                yield pa.RecordBatch.from_arrays(arrays, schema=schema)

    def _note(self, name: str, kind: pa.DataType, filled: pa.DataType) -> None:
        self._seen[name] = widen(self._seen.get(name, pa.null()), kind)
        self._filled[name] = widen(self._filled.get(name, pa.null()), filled)

    def _store_rows(self) -> None:
        if rows := self._rows:
            names = dict.fromkeys(name for row in rows for name in row)
            columns = {name: [row.get(name) for row in rows] for name in names}
            for name, values in columns.items():
                self._note(name, kind := type_of(values), kind)
            self._stash.add((len(rows), columns), self._size)
            self._rows, self._size = [], 0


def _known(fields: Iterable[pa.Field], filled: Mapping[str, pa.DataType]) -> list[pa.Field]:
    kinds = [
        (field, _known_type(field.type, filled.get(field.name, pa.null()))) for field in fields
    ]
    return [field.with_type(kind) for field, kind in kinds if kind is not None]


def _known_type(kind: pa.DataType, filled: pa.DataType) -> pa.DataType | None:
    if pa.types.is_list(kind) and pa.types.is_list(filled):
        inner = _known_type(kind.value_type, filled.value_type)
        return None if inner is None else pa.list_(inner)
    if pa.types.is_struct(kind) and pa.types.is_struct(filled):
        fields = _known(kind, {field.name: field.type for field in filled})
        return pa.struct(fields) if fields else None
    return None if pa.types.is_null(filled) else kind


def _size_of(values: Collection[Any]) -> int:
    size = 64 + 64 * len(values)
    for value in values:
        kind = type(value)
        if kind is str or kind is bytes:
            size += len(value)
        elif kind is list or kind is dict:
            size += _size_of(value.values() if kind is dict else value)
    return size
