"""A temporary file being written on an SFTP server."""

import posixpath
from collections.abc import Callable, Mapping
from contextlib import suppress

import asyncssh
from asyncssh import SFTPClient, SFTPClientFile, SFTPError

from tpf.connectors.protocol import Staged
from tpf.connectors.sftp_session import ABSENT, CHUNK_BYTES, Session
from tpf.model.errors import Outage


class SftpUpload:
    def __init__(
        self, session: Session, path: str, staged: Staged, record: Callable[[str], None]
    ) -> None:
        self._record = record
        self._is_begun = False
        self._session = session
        self._path = path
        self._staged = staged
        self._file: SFTPClientFile | None = None
        self._buffer = bytearray()

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            room = CHUNK_BYTES - len(self._buffer)
            self._buffer += rest[:room]
            rest = rest[room:]
            if len(self._buffer) == CHUNK_BYTES:
                self._session.change(self._flush, f"write {self._path}")

    def finish(self, metadata: Mapping[str, str]) -> Staged:
        async def close(client: SFTPClient) -> None:
            file = await self._flush(client)
            with suppress(asyncssh.SFTPOpUnsupported):
                await file.fsync()
            await file.close()

        self._session.change(close, f"write {self._path}")
        self._staged.metadata = metadata
        return self._staged

    def abort(self) -> None:
        async def remove(client: SFTPClient) -> None:
            if self._file is not None:
                with suppress(SFTPError):
                    await self._file.close()
            with suppress(*ABSENT):
                await client.remove(self._path)

        self._buffer.clear()
        try:
            if self._is_begun:
                self._session.call(remove)
        except (Outage, SFTPError):
            with suppress(Exception):  # A sweep by its tag would wait for this worker's death.
                self._record(self._staged.handle or "")

    async def _flush(self, client: SFTPClient) -> SFTPClientFile:
        if self._file is None:
            self._is_begun = True
            try:
                self._file = await client.open(self._path, "xb")
            except SFTPError:
                await client.makedirs(posixpath.dirname(self._path), exist_ok=True)
                self._file = await client.open(self._path, "xb")
        if self._buffer:
            await self._file.write(bytes(self._buffer))
            self._buffer.clear()
        return self._file
