"""Reads a local file as a stream of records, or of Arrow batches."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, TypeVar, overload

from pydantic import ValidationError

from tpf.formats.faults import Faults, RejectRow
from tpf.formats.fields import is_record_class
from tpf.formats.options import ReadOptions
from tpf.formats.records import records_of
from tpf.formats.unpacking import Part, open_parts
from tpf.model.context import current_context
from tpf.model.errors import PermanentError

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")
FilePath = str | os.PathLike[str]


@overload
def read_records(
    path: FilePath, *, name: str | None = None, **options: Any
) -> Iterator[dict[str, Any]]: ...
@overload
def read_records(
    path: FilePath, model: type[T], *, name: str | None = None, **options: Any
) -> Iterator[T]: ...
def read_records(
    path: FilePath, model: Any = dict, *, name: str | None = None, **options: Any
) -> Iterator[Any]:
    """Streams a file's rows as instances of `model`: a pydantic model, a dataclass or `dict`.

    `options` are a source's `payload` settings in snake_case, such as `charset="cp1252"`,
    `csv={"decimal": ","}` or `on_bad_row="reject"`. `name` is what errors call the file.
    """
    try:
        settings = ReadOptions(**options)
    except ValidationError as error:
        found = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        known = ", ".join(ReadOptions.model_fields)
        raise PermanentError(f"read_records: {found}. Its options are {known}.") from None
    find_context = current_context.get()
    reject = find_context().reject if find_context else None
    return read_rows(path, model, settings, name=name, reject=reject)


def read_rows(
    path: FilePath,
    model: Any,
    options: ReadOptions,
    *,
    name: str | None = None,
    reject: RejectRow | None = None,
) -> Iterator[Any]:
    """Under `onBadRow: reject`, every row is either yielded or given to `reject`."""
    if model is not dict and not is_record_class(model):
        raise PermanentError(f"Records are read into a model, a dataclass or dict, not {model!r}.")
    for part in _parts(path, options, name, reject):
        yield from records_of(part, model)


def read_batches(
    path: FilePath,
    model: Any,
    options: ReadOptions,
    *,
    name: str | None = None,
    reject: RejectRow | None = None,
) -> "Iterator[pa.RecordBatch]":
    """The same rows as `read_rows`, in batches that share one schema. None infers the types."""
    from tpf.formats.batches import batches_of

    yield from batches_of(_parts(path, options, name, reject), model or dict)


def _parts(
    path: FilePath, options: ReadOptions, name: str | None, reject: RejectRow | None
) -> list[Part]:
    path = Path(path)
    if name is None:
        find_context = current_context.get()
        key = find_context().source_key if find_context else ""
        name = key if PurePosixPath(key).name == path.name else str(path)
    faults = Faults(name, options.limits, reject if options.on_bad_row == "reject" else None)
    return open_parts(path, options, faults)
