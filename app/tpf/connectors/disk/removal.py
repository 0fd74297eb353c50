"""Archives and deletes one version of a file, and never a later one.

Nothing unlinks a name only if it still is a given file. So the file is first moved out of the
sender's reach, into a hidden folder whose name says which content may be destroyed. Whoever finds
that folder, also after a crash, destroys that content and puts any other back.
"""

import os
import shutil
import stat
from contextlib import suppress
from hashlib import sha256

from tpf.connectors.disk.reading import Reader
from tpf.connectors.disk.root import Root, folders_of
from tpf.connectors.disk.syscalls import rename_new
from tpf.connectors.protocol import STAGING_PREFIX, KeyTaken, Skipped, Version
from tpf.model.errors import NotReady

HELD = f"{STAGING_PREFIX}held-"


def _short(key: str) -> str:
    return sha256(key.encode()).hexdigest()[:16]


class Remover:
    def __init__(self, root: Root, reader: Reader) -> None:
        self._root = root
        self._reader = reader

    def copy(self, version: Version, to: str) -> None:
        root = self._root
        source, target = root.path(version.key), root.path(to)
        try:
            mode = stat.S_IMODE(os.stat(source).st_mode) & 0o777
        except OSError as error:
            raise root.read_error(version.key, error) from None
        # Named after the source, so that the next attempt removes what a crash left.
        workspace = f"{root.slash}{STAGING_PREFIX}copy-{_short(version.key)}"
        draft = f"{workspace}/{os.urandom(8).hex()}"
        try:
            with suppress(FileExistsError):
                os.mkdir(workspace)
            with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
                file.writelines(self._reader.read(version))
                file.flush()
                os.utime(draft, (version.modified, version.modified))
                os.fsync(file.fileno())
            root.make_folders(to)
            rename_new(draft, target)
        except FileExistsError:
            raise KeyTaken(f"{target} already exists.") from None
        except OSError as error:
            raise root.write_error(to, error) from None
        finally:
            shutil.rmtree(workspace, ignore_errors=True)
            root.sync(list(folders_of(to)))

    def delete(self, version: Version) -> None:
        root = self._root
        path = root.path(version.key)
        folder, slash, name = version.key.rpartition("/")
        hold = f"{root.slash}{folder}{slash}{HELD}{_short(name)}-{version.etag}"
        try:
            self._settle(hold)
            if self._reader.digest(path)[0] != version.etag:
                raise root.gone(version.key)
        except OSError as error:
            raise root.read_error(version.key, error) from None
        try:
            if os.path.islink(path):
                os.unlink(path)
            else:
                with suppress(FileExistsError):
                    os.mkdir(hold)
                rename_new(path, f"{hold}/{name}")
            spared = self._settle(hold)
        except OSError as error:
            with suppress(OSError):
                os.rmdir(hold)
            if not os.path.lexists(path):
                raise root.gone(version.key) from None
            raise root.write_error(version.key, error) from None
        root.sync([folder] if folder else [])
        if spared:
            raise root.gone(version.key)

    def resume(self, hold_key: str) -> list[Skipped]:
        """Finishes a deletion that a listing came across."""
        hold = self._root.slash + hold_key
        with suppress(OSError):
            self._settle(hold)
        if not os.path.lexists(hold):
            return []
        reason = "It holds a file that arrived during a deletion, and could not be put back yet."
        return [Skipped(hold_key + "/", reason)]

    def _settle(self, hold: str) -> bool:
        """Empties and removes a holding folder. Returns whether a file was spared."""
        spared = False
        with suppress(FileNotFoundError):  # Someone else settled it.
            for name in os.listdir(hold):
                held = f"{hold}/{name}"
                with suppress(NotReady, PermissionError):
                    if hold.endswith(self._reader.digest(held)[0]):
                        os.unlink(held)
                        continue
                spared = True
                try:
                    rename_new(held, os.path.join(os.path.dirname(hold), name))
                except FileExistsError:
                    return True
            os.rmdir(hold)
        return spared
