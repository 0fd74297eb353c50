"""The reading half of an SFTP store. A version is the SHA-256 of the content."""

import asyncio
import hashlib
import posixpath
import time
from collections.abc import AsyncIterator, Awaitable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import asyncssh
from asyncssh import SFTPAttrs, SFTPClient, SFTPClientFile, SFTPError, SFTPName

from tpf.connectors.protocol import STAGING_PREFIX, Entry, Skipped, Version
from tpf.connectors.sftp_removal import HELD, settle
from tpf.connectors.sftp_session import ABSENT, CHUNK_BYTES, Session
from tpf.connectors.sftp_settings import Config, Location
from tpf.model.errors import NotReady, Outage, PermanentError, VersionGone

_NAMES_PER_CALL = 1000
_LONGEST_TICK = 3
"""Seconds. A time further ahead than this says nothing about when the file was written."""


class SftpSource:
    provider = "sftp"
    hashes = True

    def __init__(self, location: Location, config: Config, session: Session) -> None:
        self.container = location.root
        self.prefix = location.prefix
        self._server = f"sftp://{config.host}:{config.port}"
        self._session = session

    def address(self, key: str) -> str:
        return self._server + posixpath.normpath(posixpath.join("/~", self.container, key))

    def list(self) -> Iterator[Entry | Skipped]:
        self._require_root()
        top = posixpath.dirname(self.prefix)
        folders = [top]
        while folders:
            folder = folders.pop()
            try:
                for name, attrs in self._names(folder):
                    key = posixpath.join(folder, name)
                    if HELD.fullmatch(name):
                        yield from self._resume(key)
                    if not key.startswith(self.prefix) or name.startswith(STAGING_PREFIX):
                        continue
                    if attrs.type == asyncssh.FILEXFER_TYPE_DIRECTORY:
                        folders.append(key)
                    else:
                        yield self._listed(key, attrs)
            except ABSENT:
                continue
            except SFTPError as error:
                if folder == top:
                    raise Outage(f"Cannot list {self.address(top)}: {error.reason}.") from None
                yield Skipped(f"{folder}/", f"It cannot be listed: {error.reason}.")

    def stat(self, key: str) -> Entry | None:
        try:
            attrs = self._session.call(lambda client: client.stat(self._path(key)))
        except ABSENT:
            return None
        except SFTPError as error:
            raise Outage(f"Cannot look at {self.address(key)}: {error.reason}.") from None
        return None if attrs.type == asyncssh.FILEXFER_TYPE_DIRECTORY else _entry(key, attrs)

    def identify(self, entry: Entry) -> Version:
        # Times are whole seconds: a rewrite later in the file's own second would keep the
        # fingerprint, and never be seen. So the content is hashed only once that second is over.
        if 0 < (rest := entry.modified + 1.05 - time.time()) < _LONGEST_TICK:
            time.sleep(rest)
        digest = hashlib.sha256()
        for chunk in self._chunks(entry.key, entry.size, entry.fingerprint):
            digest.update(chunk)
        return Version(entry.key, entry.size, entry.modified, digest.hexdigest())

    def read(self, version: Version) -> Iterator[bytes]:
        digest, held = hashlib.sha256(), b""
        for chunk in self._chunks(version.key, version.size):
            if held:
                yield held
            digest.update(held := chunk)
        if digest.hexdigest() != version.etag:
            raise self._gone(version.key)
        if held:
            yield held

    def _chunks(self, key: str, size: int, fingerprint: str | None = None) -> Iterator[bytes]:
        """Raises before the last chunk if the file has another size, or another `fingerprint`.

        Round trips are what a small file costs, so it takes one call.
        """
        path = self._path(key)
        file: SFTPClientFile | None = None

        async def fetch(offset: int, client: SFTPClient) -> bytes | None:
            nonlocal file
            file = file or await client.open(path, "rb")
            reading: Awaitable[bytes] = file.read(min(CHUNK_BYTES, size - offset), offset)
            if size - offset > CHUNK_BYTES:
                return await reading
            if fingerprint is None:
                data, now = await asyncio.gather(reading, file.stat())
                return data if now.size == size else None
            data = await reading
            return data if _entry(key, await client.stat(path)).fingerprint == fingerprint else None

        try:
            for offset in range(0, size or 1, CHUNK_BYTES):
                chunk = self._session.call(partial(fetch, offset))
                if chunk is None or len(chunk) != min(CHUNK_BYTES, size - offset):
                    raise self._gone(key)
                yield chunk
        except ABSENT:
            raise self._gone(key) from None
        except SFTPError as error:
            raise NotReady(f"{self.address(key)} cannot be read: {error.reason}.") from None
        finally:
            if file is not None:
                self._session.release(file)

    def _names(self, folder: str) -> Iterator[tuple[str, SFTPAttrs]]:
        async def start(client: SFTPClient) -> AsyncIterator[SFTPName[str]]:
            return client.scandir(self._path(folder) if folder else self.container)

        async def more(_: SFTPClient) -> Sequence[SFTPName[str]]:
            batch = []
            async for name in names:
                batch.append(name)
                if len(batch) == _NAMES_PER_CALL:
                    break
            return batch

        names = self._session.call(start)
        while batch := self._session.call(more):
            for name in batch:
                if name.filename not in ("", ".", "..") and "/" not in name.filename:
                    yield name.filename, name.attrs

    def _resume(self, key: str) -> Iterator[Skipped]:
        """Finishes a deletion that was cut off."""
        try:
            self._session.call(partial(settle, self._path(key)))
        except SFTPError as error:
            yield Skipped(key, f"Its deletion cannot be finished or undone: {error.reason}.")

    def _listed(self, key: str, attrs: SFTPAttrs) -> Entry | Skipped:
        if (printable := key.encode(errors="replace").decode()) != key:
            return Skipped(printable, "Its name is not UTF-8.")
        if attrs.type == asyncssh.FILEXFER_TYPE_SYMLINK:
            try:
                target = self._session.call(partial(self._follow, key))
            except SFTPError as error:
                return Skipped(key, f"It is a link that cannot be followed: {error.reason}.")
            if target is None:
                return Skipped(key, "It is a link that leaves the root.")
            attrs = target
        if attrs.type != asyncssh.FILEXFER_TYPE_REGULAR:
            return Skipped(key, "It is not a regular file.")
        return _entry(key, attrs)

    async def _follow(self, key: str, client: SFTPClient) -> SFTPAttrs | None:
        root, target = await client.realpath(self.container), await client.realpath(self._path(key))
        return await client.stat(target) if target.startswith(posixpath.join(root, "")) else None

    def _path(self, key: str) -> str:
        if "\0" in key or not {"", ".", ".."}.isdisjoint(key.split("/")):
            raise PermanentError(f"{key!r} is not the name of a file below {self.address('')}.")
        return posixpath.join(self.container, key)

    def _require_root(self) -> None:
        with suppress(SFTPError):
            if self._session.call(lambda client: client.isdir(self.container)):
                return
        raise Outage(f"{self.address('')} is not a folder that we may enter. Check location.root.")

    def _gone(self, key: str) -> VersionGone:
        self._require_root()
        return VersionGone(f"{self.address(key)} was removed or replaced.")


def _entry(key: str, attrs: SFTPAttrs) -> Entry:
    return Entry(key, attrs.size or 0, attrs.mtime or 0, f"{attrs.size}:{attrs.mtime}")
