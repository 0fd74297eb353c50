"""A folder as a store."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from tpf.connectors.disk.listing import Lister
from tpf.connectors.disk.reading import Reader
from tpf.connectors.disk.removal import Remover
from tpf.connectors.disk.root import Root
from tpf.connectors.disk.staging import Committer, Stager
from tpf.connectors.disk.writers import Writers
from tpf.connectors.filesystem_settings import Config, Location
from tpf.connectors.protocol import Entry, Skipped, Staged, Store, Upload, Version
from tpf.connectors.upload_options import UploadOptions
from tpf.model.errors import Outage


def open_store(location: Location, config: Config, *, base: Path, upload: UploadOptions) -> Store:
    folder = os.path.abspath(base / os.path.expanduser(location.root))
    return FilesystemStore(folder, location.prefix)


class FilesystemStore:
    provider = "filesystem"
    hashes = True

    def __init__(self, folder: str, prefix: str) -> None:
        self.container = folder
        self.prefix = prefix
        self._root = Root(folder)
        self._writers = Writers()
        self._reader = Reader(self._root, self._writers)
        self._remover = Remover(self._root, self._reader)
        self._lister = Lister(self._root, self._writers, self._remover)
        self._stager = Stager(self._root)
        self._committer = Committer(self._root, self._reader)

    def address(self, key: str) -> str:
        return self._root.slash + key

    def list(self) -> Iterator[Entry | Skipped]:
        return self._lister.list(self.prefix)

    def stat(self, key: str) -> Entry | None:
        return self._reader.stat(key)

    def identify(self, entry: Entry) -> Version:
        return self._reader.identify(entry)

    def read(self, version: Version) -> Iterator[bytes]:
        return self._reader.read(version)

    def copy(self, version: Version, to: str) -> None:
        self._remover.copy(version, to)

    def delete(self, version: Version) -> None:
        self._remover.delete(version)

    def stage(
        self, key: str, tag: str, content_type: str | None, record: Callable[[str], None]
    ) -> Upload:
        self._root.check(key)
        return self._stager.stage(key, tag, content_type)

    def persist(self, staged: Sequence[Staged]) -> None:
        self._stager.persist(staged)

    def commit(self, writes: Sequence[tuple[Staged, Version | None]]) -> Sequence[Exception | None]:
        return self._committer.commit(writes)

    def discard(self, staged: Staged) -> None:
        self._stager.discard(staged.handle)

    def sweep(self, tag: str, notes: Sequence[str], keep: Collection[str]) -> None:
        self._stager.sweep(tag, keep)

    def probe(self, *, write: bool) -> Sequence[str]:
        if not write:
            next(self.list(), None)
            return []
        # A check creates no root, so it asks the nearest folder that exists.
        folder = self.container
        while not os.path.lexists(folder):
            folder = os.path.dirname(folder)
        if not os.path.isdir(folder):
            raise Outage(f"{folder} is not a folder. Correct location.root.")
        stager = Stager(Root(folder))
        staged = stager.stage("", "probe", None).finish({})
        stager.persist([staged])
        stager.discard(staged.handle)
        return []

    def close(self) -> None:
        self._writers.close()
