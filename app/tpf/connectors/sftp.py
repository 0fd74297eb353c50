"""A folder on an SFTP server as a store. Output is staged in dot files, and renamed into place."""

import hashlib
import posixpath
import uuid
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import asyncssh
from asyncssh import SFTPClient, SFTPError

from tpf.connectors import sftp_removal
from tpf.connectors.protocol import (
    STAGING_PREFIX,
    Entry,
    KeyTaken,
    Staged,
    StagingGone,
    Store,
    Upload,
    Version,
)
from tpf.connectors.sftp_session import ABSENT, Session
from tpf.connectors.sftp_settings import Config, Location
from tpf.connectors.sftp_source import SftpSource
from tpf.connectors.sftp_upload import SftpUpload
from tpf.connectors.upload_options import UploadOptions
from tpf.model.errors import Outage, VersionGone


def open_store(location: Location, config: Config, *, base: Path, upload: UploadOptions) -> Store:
    return SftpStore(location, config, base, upload)


class SftpStore(SftpSource):
    def __init__(
        self, location: Location, config: Config, base: Path, upload: UploadOptions
    ) -> None:
        super().__init__(location, config, Session(config, base))
        self._staging_folder = posixpath.dirname(location.prefix)
        self._committers = ThreadPoolExecutor(upload.num_upload_workers, "tpf-sftp-commit")

    def copy(self, version: Version, to: str) -> None:
        # Beside its destination, which may be on another volume than the prefix, and in a folder
        # of its own, so that the next try finds what a killed one left without a long listing.
        folder = posixpath.join(posixpath.dirname(to), f"{_stem(version.key)}copy")
        self._clear(folder, "copy", ())
        upload = self._upload(to, folder, "copy")
        try:
            for chunk in self.read(version):
                upload.write(chunk)
            self._commit_one(upload.finish({}), None)
        except BaseException:
            upload.abort()
            raise
        finally:
            with suppress(SFTPError, Outage):
                self._session.call(lambda client: client.rmdir(self._path(folder)))

    def delete(self, version: Version) -> None:
        removing = partial(sftp_removal.remove, self._path(version.key), self._verified(version))
        if not self._session.change(removing, f"delete {version.key}"):
            raise self._gone(version.key)

    def stage(
        self, key: str, tag: str, content_type: str | None, record: Callable[[str], None]
    ) -> Upload:
        return self._upload(key, self._staging_folder, tag, record, content_type)

    def persist(self, staged: Sequence[Staged]) -> None:
        """Each file was synced when it was finished, while it was still open."""

    def commit(self, writes: Sequence[tuple[Staged, Version | None]]) -> Sequence[Exception | None]:
        def in_turn(indexes: Sequence[int]) -> None:
            for index in indexes:
                try:
                    self._commit_one(*writes[index])
                except Exception as error:
                    outcomes[index] = error

        outcomes: list[Exception | None] = [None] * len(writes)
        by_key: dict[str, list[int]] = {}
        for index, (staged, _) in enumerate(writes):
            by_key.setdefault(staged.key, []).append(index)
        tuple(self._committers.map(in_turn, by_key.values()))
        return outcomes

    def discard(self, staged: Staged) -> None:
        if staged.handle:
            self._remove(staged.handle)

    def sweep(self, tag: str, notes: Sequence[str], keep: Collection[str]) -> None:
        for handle in set(notes).difference(keep):
            self._remove(handle)
        self._clear(self._staging_folder, tag, keep)

    def probe(self, *, write: bool) -> Sequence[str]:
        if not write:
            next(self.list(), None)
            return []
        uploads = [self._upload("probe", self._staging_folder, "probe") for _ in range(2)]
        try:
            first, second = (self._path(upload.finish({}).handle or "") for upload in uploads)
            with suppress(SFTPError):
                self._session.call(lambda client: client.rename(first, second))
                return [f"{self._session.name} renames over files: a racing write may be lost."]
            return []
        finally:
            for upload in uploads:
                upload.abort()

    def close(self) -> None:
        self._committers.shutdown()
        self._session.close()

    def _upload(
        self,
        key: str,
        folder: str,
        tag: str,
        record: Callable[[str], None] = lambda note: None,
        content_type: str | None = None,
    ) -> Upload:
        self._path(key)
        handle = _temporary(folder, tag)
        return SftpUpload(
            self._session, self._path(handle), Staged(key, handle, None, content_type), record
        )

    def _commit_one(self, staged: Staged, expected: Version | None) -> None:
        gone = StagingGone(f"The output staged for {self.address(staged.key)} is gone.")
        taken = KeyTaken(f"{self.address(staged.key)} does not hold what was expected.")
        if staged.handle is None:
            raise gone
        source, target = self._path(staged.handle), self._path(staged.key)

        async def rename(client: SFTPClient) -> None:
            if expected is not None:
                try:
                    await client.posix_rename(source, target)
                    return
                except asyncssh.SFTPOpUnsupported:
                    await client.stat(source)
                    await client.remove(target)
            # The protocol forbids `rename` to replace a file, but some servers do.
            elif await client.lexists(target):
                raise taken
            try:
                await client.rename(source, target)
            except SFTPError:
                await client.stat(source)
                await client.makedirs(posixpath.dirname(target), exist_ok=True)
                if await client.lexists(target):
                    raise taken from None
                await client.rename(source, target)

        try:
            if expected is not None:
                self._verified(expected._replace(key=staged.key))
            self._session.call(rename)
        except (SFTPError, KeyTaken, VersionGone) as error:
            if self.stat(staged.handle) is None:
                self._require_root()
                raise gone from None
            if isinstance(error, SFTPError) and (expected or self.stat(staged.key) is None):
                raise self._session.refusal(f"rename a file to {target}", error) from None
            raise taken from None

    def _verified(self, version: Version) -> Entry:
        entry = self.stat(version.key)
        if entry is None or entry.size != version.size or self.identify(entry).etag != version.etag:
            raise self._gone(version.key)
        return entry

    def _clear(self, folder: str, tag: str, keep: Collection[str]) -> None:
        try:
            names = [name for name, _ in self._names(folder) if name.startswith(_stem(tag))]
        except ABSENT:
            return
        except SFTPError as error:
            raise Outage(f"Cannot list {self.address(folder)}: {error.reason}.") from None
        for handle in {posixpath.join(folder, name) for name in names}.difference(keep):
            self._remove(handle)

    def _remove(self, key: str) -> None:
        async def remove(client: SFTPClient) -> None:
            with suppress(*ABSENT):
                await client.remove(self._path(key))

        self._session.change(remove, f"delete {key}")


def _stem(tag: str) -> str:
    return f"{STAGING_PREFIX}{hashlib.sha256(tag.encode()).hexdigest()[:16]}-"


def _temporary(folder: str, tag: str) -> str:
    return posixpath.join(folder, f"{_stem(tag)}{uuid.uuid4().hex}")
