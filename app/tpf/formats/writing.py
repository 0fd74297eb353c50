"""Turns a stream of items into the bytes of one file. Equal items give equal bytes."""

import codecs
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from tpf.formats.faults import shown
from tpf.formats.options import WriteOptions
from tpf.formats.rendering import as_batches, as_mapping, columns_of
from tpf.formats.text_writers import CsvWriter, JsonWriter
from tpf.formats.unpacking import SUFFIXES, TABLE_FORMATS
from tpf.model.errors import InvalidData

_CHUNK = 2**16
_FRAME = 2**20
_RAW = (str, bytes, bytearray, memoryview)
_CONTENT_TYPES = {
    "csv": "text/csv",
    "json": "application/json",
    "jsonl": "application/x-ndjson",
    "parquet": "application/vnd.apache.parquet",
    "avro": "application/avro",
    "orc": "application/vnd.apache.orc",
    "gzip": "application/gzip",
    "zstd": "application/zstd",
    "snappy": "application/x-snappy-framed",
}


class _Encoder(Protocol):
    def add_record(self, record: Mapping[str, Any]) -> None: ...
    def add_batch(self, batch: Any) -> None: ...
    def close(self) -> None: ...


class RecordWriter:
    """Takes records, Arrow batches, or `bytes` and `str` that are written as they are."""

    def __init__(
        self, options: WriteOptions, write: Callable[[bytes], None], columns: Sequence[type]
    ) -> None:
        self._options, self._write, self._columns = options, write, columns
        compression = outer_compression(options)
        self._compressor = _Compressor(compression, write) if compression else None
        self._encode: Callable[[str], bytes] = (
            str.encode
            if options.charset == "utf-8"
            else codecs.getincrementalencoder(options.charset)().encode
        )
        self._pending: list[bytes] = []
        self._size = 0
        self._flushed = 0
        self._encoder: _Encoder | None = None
        self._raw = False

    @property
    def size(self) -> int:
        """The bytes written so far, before any outer compression."""
        return self._flushed + self._size

    def add(self, item: Any) -> None:
        if type(item) is dict and self._encoder:
            self._encoder.add_record(as_mapping(item))
            return
        if isinstance(item, _RAW):
            if self._encoder:
                raise _mixed()
            self._raw = True
            self._text(item) if isinstance(item, str) else self._bytes(bytes(item))
            return
        encoder = self._encoder or self._start(item)
        if (batches := as_batches(item)) is None:
            encoder.add_record(as_mapping(item))
        else:
            for batch in batches:
                encoder.add_batch(batch)

    def close(self) -> None:
        if self._options.format and not self._raw:
            (self._encoder or self._start(None)).close()
        self._flush()
        if self._compressor:
            self._compressor.close()

    def _start(self, item: Any) -> _Encoder:
        options = self._options
        if options.format is None:
            raise InvalidData(
                f"A {type(item).__name__} cannot be written as it is. "
                "Set the target's payload.format, such as csv or jsonl."
            )
        if self._raw:
            raise _mixed()
        if options.format in TABLE_FORMATS:
            from tpf.formats.table_writers import TableWriter

            self._encoder = TableWriter(self._bytes, options, self._columns)
        elif options.format == "csv":
            self._encoder = CsvWriter(self._text, options.csv, columns_of(self._columns))
        else:
            self._encoder = JsonWriter(self._text, lines=options.format == "jsonl")
        return self._encoder

    def _text(self, text: str) -> None:
        try:
            self._bytes(self._encode(text))
        except UnicodeEncodeError as error:
            near = error.object[max(0, error.start - 20) : error.end + 20]
            raise InvalidData(
                f"{error.object[error.start]!a} in {shown(near.encode(errors='replace').decode())} "
                f"cannot be written as {self._options.charset}. "
                "Correct the text, or the target's payload.charset."
            ) from None

    def _bytes(self, data: bytes) -> None:
        self._pending.append(data)
        self._size += len(data)
        if self._size >= _CHUNK:
            self._flush()

    def _flush(self) -> None:
        data = b"".join(self._pending)
        self._flushed += self._size
        self._pending, self._size = [], 0
        if self._compressor:
            self._compressor.add(data)
        elif data:
            self._write(data)


class _Compressor:
    """Works on frames of one size, so that the bytes do not depend on how items were cut."""

    def __init__(self, name: str, write: Callable[[bytes], None]) -> None:
        self._write, self._plain, self._packed = write, bytearray(), bytearray()
        self._pack: Callable[[bytes], Any]
        self._finish: Callable[[], bytes] = bytes
        if name == "gzip":
            # zlib's gzip header carries neither a time nor a name.
            stream = zlib.compressobj(6, wbits=31)
            self._pack, self._finish = stream.compress, stream.flush
        else:
            import cramjam

            self._pack = getattr(cramjam, name).compress

    def add(self, data: bytes) -> None:
        self._plain += data
        while len(self._plain) > _FRAME:
            self._packed += self._pack(bytes(self._plain[:_FRAME]))
            del self._plain[:_FRAME]
            if len(self._packed) >= _CHUNK:
                self._write(bytes(self._packed))
                self._packed.clear()

    def close(self) -> None:
        self._write(bytes(self._packed) + bytes(self._pack(bytes(self._plain))) + self._finish())


def open_writer(
    options: WriteOptions, write: Callable[[bytes], None], columns: Sequence[type] = ()
) -> RecordWriter:
    """`columns` are the record classes that may come: their fields make up the header."""
    return RecordWriter(options, write, columns)


def content_type(options: WriteOptions) -> str:
    kind = outer_compression(options) or options.format or ""
    found = _CONTENT_TYPES.get(kind, "application/octet-stream")
    if kind == "csv" and not options.charset.startswith("utf-8"):
        found += f"; charset={options.charset.replace('cp125', 'windows-125')}"
    return options.content_type or found


def extension(options: WriteOptions) -> str:
    """Such as `.csv.gz`. Empty with no format."""
    if options.format is None:
        return ""
    return f".{options.format}{SUFFIXES.get(outer_compression(options) or '', '')}"


def outer_compression(options: WriteOptions) -> str | None:
    if options.format in TABLE_FORMATS or options.compression == "none":
        return None
    return options.compression


def _mixed() -> InvalidData:
    return InvalidData("One file cannot hold both records and raw text or bytes. Return one kind.")
