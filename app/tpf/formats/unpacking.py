"""Opens a file, compressed or not, as one or more streams of plain bytes or text."""

import codecs
import io
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from tpf.formats.faults import Faults, listed, shown
from tpf.formats.options import ReadOptions

SUFFIXES = {"gzip": ".gz", "zstd": ".zst", "snappy": ".snappy", "zip": ".zip"}
TABLE_FORMATS = ("parquet", "avro", "orc")
_SNAPPY_START = b"\xff\x06\x00\x00sNaPpY"
_MAGIC = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", _SNAPPY_START: "snappy"}
_MAGIC |= {b"PK\x03\x04": "zip", b"PK\x05\x06": "zip"}
_FORMATS = {f".{name}": name for name in ("csv", "json", "jsonl", *TABLE_FORMATS)}
_FORMATS |= {".ndjson": "jsonl", ".pq": "parquet", ".tsv": "csv"}
_CHUNK = 2**18


@dataclass(frozen=True, slots=True)
class Part:
    """The file itself, or one member of a zip archive. It can be opened again and again."""

    path: Path
    format: str
    options: ReadOptions
    faults: Faults
    unpack: Callable[[], Iterator[bytes]] | None

    def binary(self) -> IO[bytes]:
        if self.unpack is None:
            return self.path.open("rb")
        return joined(self._checked(self.unpack()))

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            stream = stack.enter_context(self.binary())
            if self.unpack is not None:
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(stream, copy)
                copy.seek(0)
                stream = copy
            yield stream

    @contextmanager
    def text(self) -> Iterator[io.TextIOWrapper]:
        charset = self.options.charset
        try:
            with io.TextIOWrapper(
                self.binary(), "utf-8-sig" if charset == "utf-8" else charset, newline=""
            ) as text:
                yield text
        except UnicodeError:
            raise self._undecodable() from None

    @contextmanager
    def utf8(self, start: int, size: int) -> Iterator[Iterator[bytes]]:
        """The text as UTF-8 from byte `start` on, in unchecked chunks: decode them in the block."""
        with self.text() as text:
            stream = cast(IO[bytes], text.buffer)
            if self.options.charset != "utf-8":
                stream = joined(chunk.encode() for chunk in iter(partial(text.read, size), ""))
                first = stream.read(start + 3)
            else:
                first = stream.read(start + 3).removeprefix(codecs.BOM_UTF8)
            first = first[start:] + stream.read(size)
            yield chain([first], iter(partial(stream.read, size), b""))

    def check_size(self, unpacked: int) -> None:
        limit = _size_limit(self.path, self.options)
        if unpacked > limit:
            raise self.faults.error(
                f"it unpacks to more than {limit:,} bytes. "
                "If the file is right, raise limits.maxDecompressedBytes."
            )

    def _checked(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        size = 0
        try:
            for chunk in chunks:
                size += len(chunk)
                self.check_size(size)
                yield chunk
        except (OSError, EOFError) as error:
            if getattr(error, "errno", None):
                raise
            raise self.faults.error(
                f"it is cut short or damaged, and cannot be unpacked ({error}). "
                "Have it sent again, or correct `compression`."
            ) from None

    def _undecodable(self) -> Exception:
        decoder = codecs.getincrementaldecoder(self.options.charset)()
        line, offset, what = 1, 0, "the text"
        with self.binary() as stream:
            try:
                while chunk := stream.read(_CHUNK):
                    offset += len(chunk)
                    line += decoder.decode(chunk).count("\n")
                decoder.decode(b"", final=True)
            except UnicodeDecodeError as error:
                line += error.object[: error.start].count(b"\n")
                offset -= len(error.object) - error.start
                what = f"byte 0x{error.object[error.start]:02X} at offset {offset}"
            except UnicodeError:
                pass
        return self.faults.error(
            f"{what} is not valid {self.options.charset}. "
            "Set `charset` to the file's encoding, such as windows-1252 or UTF-16.",
            line,
        )


def open_parts(path: Path, options: ReadOptions, faults: Faults) -> list[Part]:
    with path.open("rb") as stream:
        start = stream.read(len(_SNAPPY_START))
    # The bytes decide, since a download may already have unpacked a file that is still named .gz.
    found = next((name for magic, name in _MAGIC.items() if start.startswith(magic)), None)
    if found is None and path.suffix.lower() == ".snappy":
        found = "snappy"
    compression = options.compression or found
    form = _format(path.name, options)
    if form in TABLE_FORMATS and not found:
        compression = None
    if not start or compression in (None, "none"):
        return [Part(path, form, options, faults, None)]
    if compression == "zip":
        return _members(path, options, faults)
    unpack = {"gzip": _gzip, "zstd": _zstd, "snappy": _snappy}[str(compression)]
    return [Part(path, form, options, faults, partial(unpack, path))]


def _size_limit(path: Path, options: ReadOptions) -> int:
    return options.limits.max_decompressed_bytes or 2**28 + 250 * path.stat().st_size


def _format(name: str, options: ReadOptions) -> str:
    suffixes = reversed(PurePosixPath(name.lower()).suffixes[-2:])
    return options.format or next((_FORMATS[s] for s in suffixes if s in _FORMATS), "csv")


def _members(path: Path, options: ReadOptions, faults: Faults) -> list[Part]:
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            entries = sorted(archive.infolist(), key=lambda entry: entry.filename)
    except zipfile.BadZipFile:
        raise faults.error("the zip archive is cut short or damaged. Have it sent again.") from None
    entries = [
        entry
        for entry in entries
        if not entry.is_dir() and not PurePosixPath(entry.filename).name.startswith(".")
    ]
    names = [entry.filename for entry in entries]
    if "[Content_Types].xml" in names:
        raise faults.error("this is an Office document. Save it as CSV.")
    if options.member is not None:
        glob = options.member.lower()
        entries = [e for e in entries if fnmatchcase(e.filename.lower(), glob)]
        if not entries:
            raise faults.error(f"`member` {shown(options.member)} matches none of {listed(names)}.")
    elif len(entries) > 1:
        raise faults.error(f"it holds {listed(names)}. Set `member` to a glob of those to read.")

    def unpack(entry: zipfile.ZipInfo) -> Iterator[bytes]:
        try:
            with zipfile.ZipFile(path) as archive, archive.open(entry) as stream:
                yield from iter(partial(stream.read, _CHUNK), b"")
        except (zipfile.BadZipFile, zlib.error) as error:
            raise OSError(error) from None
        except RuntimeError:
            raise faults.error("it is encrypted, or packed by an unsupported method.") from None

    Part(path, "", options, faults, None).check_size(sum(entry.file_size for entry in entries))
    return [
        Part(
            path,
            _format(entry.filename, options),
            options,
            replace(faults, name=f"{faults.name} ({entry.filename})"),
            partial(unpack, entry),
        )
        for entry in entries
    ]


def _gzip(path: Path) -> Iterator[bytes]:
    from isal import igzip, isal_zlib

    try:
        with igzip.open(path) as stream:  # type: ignore[no-untyped-call]
            yield from iter(partial(stream.read, _CHUNK), b"")
    except isal_zlib.error as error:  # type: ignore[misc]
        raise OSError(error) from None


def _zstd(path: Path) -> Iterator[bytes]:
    import pyarrow as pa

    with path.open("rb") as packed, pa.CompressedInputStream(packed, "zstd") as stream:
        yield from iter(partial(stream.read, _CHUNK), b"")


def _snappy(path: Path) -> Iterator[bytes]:
    import cramjam

    with path.open("rb") as stream:
        if stream.read(len(_SNAPPY_START)) != _SNAPPY_START:
            raise OSError("only snappy's framing format is read")
        # cramjam unpacks only whole streams, so each frame is handed over as one.
        while head := stream.read(4):
            frame = _SNAPPY_START + head + stream.read(int.from_bytes(head[1:], "little"))
            try:
                yield bytes(cramjam.snappy.decompress(frame))
            except cramjam.DecompressionError as error:
                raise OSError(error) from None


def joined(chunks: Iterable[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Joined(chunks), 2**16)


class _Joined(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size] = rest[:size]
        self._rest = rest[size:]
        return size

    def close(self) -> None:
        self._chunks = filter(None, ())
        super().close()
