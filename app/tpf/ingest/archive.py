"""Names archived copies, finds them again, and reads a version from its copy."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any

from tpf.connectors.protocol import Entry, Store, Version
from tpf.ingest.filters import below
from tpf.model.errors import VersionGone
from tpf.store.ids import derive_id

_LONGEST_NAME = 255
_STAMP_LENGTH = len(".20270102T193744Z-1a2b3c4d5e6f")
_EXTENSION = re.compile(r"(\.[A-Za-z][A-Za-z0-9]{0,9}){0,2}\Z")
_COPY = re.compile(r"(.*)\.\d{8}T\d{6}Z-([0-9a-f]{8})[0-9a-f]{4}([^/]*)", re.DOTALL)


def _halves(prefix: str, name: str) -> tuple[str, str]:
    """What comes before a copy's stamp, and after it."""
    folder, slash, file = name.rpartition("/")
    cut = next(_EXTENSION.finditer(file)).start()
    room = _LONGEST_NAME - _STAMP_LENGTH - len(file[cut:])
    return prefix + folder + slash + file[:cut].encode()[:room].decode(errors="ignore"), file[cut:]


def _mark(version: Version) -> str:
    """Tells whose copy it is on stores that give a copy an etag of its own."""
    return derive_id(version.key, version.etag).hex[:8]


def copy_key(prefix: str, name: str, version: Version, at: float, chore: int) -> str:
    """`a/b.csv.gz` becomes `PREFIX/a/b.20270102T193744Z-1a2b3c4d5e6f.csv.gz`."""
    head, tail = _halves(prefix, name)
    moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(at))
    return f"{head}.{moment}-{_mark(version)}{chore % 0x10000:04x}{tail}"


class Archive:
    """Blocks."""

    def __init__(self, store: Store, prefix: str, narrowed: Callable[[str], Store]) -> None:
        """`narrowed` opens the same container at another prefix."""
        self._store = store
        self._prefix = prefix
        self._narrowed = narrowed
        self._listed: tuple[str | None, dict[tuple[str, str], list[Entry]]] = (None, {})

    def copies(self, key: str) -> list[Entry]:
        """Of any version of this key, newest first."""
        halves = _halves(self._prefix, below(self._store.prefix, key))
        # A folder is read whole whatever is asked of it, so one listing serves all its keys.
        top = halves[0].rpartition("/")[0] + "/" if self._store.hashes else halves[0] + "."
        listed, found = self._listed
        if listed != top or halves not in found:
            found = defaultdict(list)
            with closing(self._narrowed(top)) as store:
                for entry in store.list():
                    if isinstance(entry, Entry) and (parts := _COPY.fullmatch(entry.key)):
                        found[parts[1], parts[3]].append(entry)
            self._listed = top, found
        return sorted(found.get(halves, ()), reverse=True)

    def copy_of(self, version: Version) -> Version | None:
        for _ in range(2):
            for entry in self.copies(version.key):
                parts = _COPY.fullmatch(entry.key)
                if parts and parts[2] == _mark(version) and (now := self._store.stat(entry.key)):
                    with suppress(VersionGone):
                        copy = self._store.identify(now)
                        same = copy.etag == version.etag or not self._store.hashes
                        if same and copy.size == version.size:
                            return copy
            self._listed = (None, {})
        return None


class WithArchive:
    """A source's store, on which a version can still be read after it was archived."""

    def __init__(self, store: Store, archive: Archive) -> None:
        self._store = store
        self._archive = archive

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def read(self, version: Version) -> Iterator[bytes]:
        try:
            chunks = self._store.read(version)
            first = next(chunks, None)
        except VersionGone:
            if (copy := self._archive.copy_of(version)) is None:
                raise
            yield from self._store.read(copy)
            return
        if first is not None:
            yield first
            yield from chunks
