"""Writes outputs as hidden files in the root, and renames them into place."""

import itertools
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from urllib.parse import quote

from tpf.connectors.disk.reading import Reader
from tpf.connectors.disk.root import Root, folders_of
from tpf.connectors.disk.syscalls import rename_new, write_all
from tpf.connectors.protocol import STAGING_PREFIX, KeyTaken, Staged, StagingGone, Version
from tpf.model.errors import Outage, PermanentError, TpfError, VersionGone

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_SMALL = 8192


@lru_cache(maxsize=64)
def _stem(tag: str) -> str:
    # Quoting removes "+" from the tag, so no worker's stem starts with another's.
    return f"{STAGING_PREFIX}{quote(tag, safe='')}+"


class FileUpload:
    """A small output waits in memory for `Stager.persist`: files are created about twice as fast
    in a run of their own as between steps."""

    __slots__ = ("_descriptor", "_staged", "_stager")

    def __init__(self, stager: "Stager", staged: Staged) -> None:
        self._stager = stager
        self._descriptor = -1
        self._staged = staged

    def write(self, data: bytes) -> None:
        staged = self._staged
        if staged.data is not None:
            data = staged.data + data
            if len(data) <= _SMALL:
                staged.data = data
                return
            self._descriptor, staged.data = self._stager.create(staged), None
        try:
            write_all(self._descriptor, data)
        except OSError as error:
            raise self._stager.root.write_error(staged.key, error) from None

    def finish(self, metadata: Mapping[str, str]) -> Staged:
        if self._descriptor >= 0:
            descriptor, self._descriptor = self._descriptor, -1
            try:
                os.close(descriptor)
            except OSError as error:
                raise self._stager.root.write_error(self._staged.key, error) from None
        self._staged.metadata = metadata
        return self._staged

    def abort(self) -> None:
        with suppress(TpfError):
            self.finish({})
        with suppress(TpfError):
            self._stager.discard(self._staged.handle)


class Stager:
    """Creates and destroys staged files."""

    def __init__(self, root: Root, mode: int = 0o666) -> None:
        self.root = root
        self._mode = mode
        self._unique = os.urandom(6).hex()
        self._numbers = itertools.count()

    def stage(self, key: str, tag: str, content_type: str | None) -> FileUpload:
        name = f"{_stem(tag)}{self._unique}{next(self._numbers)}"
        return FileUpload(self, Staged(key, name, b"", content_type))

    def create(self, staged: Staged) -> int:
        path = f"{self.root.slash}{staged.handle}"
        try:
            try:
                return os.open(path, _CREATE, self._mode)
            except FileNotFoundError:
                self.root.create()
                return os.open(path, _CREATE, self._mode)
        except OSError as error:
            raise self.root.outage("write to", error) from None

    def persist(self, staged: Sequence[Staged]) -> None:
        for one in staged:
            if one.data is not None:
                descriptor = self.create(one)
                try:
                    try:
                        write_all(descriptor, one.data)
                    finally:
                        os.close(descriptor)
                except OSError as error:
                    self.discard(one.handle)
                    raise self.root.write_error(one.key, error) from None
                one.data = None
        self.root.sync([one.handle for one in staged if one.handle])

    def discard(self, handle: str | None) -> None:
        try:
            os.unlink(f"{self.root.slash}{handle}")
        except FileNotFoundError:
            pass
        except OSError as error:
            raise self.root.outage("write to", error) from None

    def sweep(self, tag: str, keep: Collection[str]) -> None:
        stem = _stem(tag)
        try:
            with os.scandir(self.root.folder) as found:
                left = {item.name for item in found if item.name.startswith(stem)}
        except FileNotFoundError:
            return
        except OSError as error:
            raise self.root.outage("list", error) from None
        for name in left.difference(keep):
            self.discard(name)


class Committer:
    """Makes staged files visible and durable."""

    def __init__(self, root: Root, reader: Reader) -> None:
        self._root = root
        self._reader = reader

    def commit(self, writes: Sequence[tuple[Staged, Version | None]]) -> list[Exception | None]:
        made = {""}
        # Also those of failed writes: a predecessor may have renamed there, and died unflushed.
        touched: set[str] = set()
        outcomes: list[Exception | None] = []
        for staged, expected in writes:
            try:
                self._root.check(staged.key)
                folder = staged.key.rpartition("/")[0]
                if folder not in made:
                    touched.update(folders_of(staged.key))
                self._rename(staged, expected, make_folders=folder not in made)
            except TpfError as error:
                outcomes.append(error)
            else:
                made.add(folder)
                outcomes.append(None)
        try:
            self._root.sync(touched)
        except Outage as error:
            return [error] * len(writes)
        return outcomes

    def _rename(self, staged: Staged, expected: Version | None, *, make_folders: bool) -> None:
        root, key = self._root, staged.key
        source, target = f"{root.slash}{staged.handle}", root.slash + key
        try:
            if make_folders or expected:
                os.lstat(source)
                root.make_folders(key)
            if expected is None:
                rename_new(source, target)
            else:
                for _ in self._reader.read(expected._replace(key=key)):
                    pass
                os.replace(source, target)
        except (FileExistsError, IsADirectoryError, VersionGone):
            if os.path.isdir(target):
                raise PermanentError(
                    f'Cannot write "{key}": {target} is a folder.', code="OUTPUT_CONFLICT"
                ) from None
            raise KeyTaken(f"{target} does not hold what was expected.") from None
        except OSError as error:
            if isinstance(error, FileNotFoundError) and not os.path.lexists(source):
                root.require()
                raise StagingGone(f"The output staged for {target} is gone.") from None
            raise root.write_error(key, error) from None
