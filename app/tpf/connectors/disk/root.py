"""Keeps keys inside the root folder, and words what goes wrong there."""

import errno
import os
from collections.abc import Collection, Iterator
from time import monotonic

from tpf.connectors.disk.syscalls import sync_file_system, sync_path
from tpf.connectors.protocol import STAGING_PREFIX
from tpf.model.errors import NotReady, Outage, PermanentError, TpfError, VersionGone

_LONGEST_NAME = 255
_CHECK_SECONDS = 0.002
_MANY_PATHS = 16
"""From here on one syncfs beats an fsync each, though it flushes other programs' writes too."""
_NO_FILE = {errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENXIO, errno.EAGAIN}


def folders_of(key: str) -> Iterator[str]:
    """`a`, then `a/b`, for `a/b/c`."""
    end = key.find("/")
    while end >= 0:
        yield key[:end]
        end = key.find("/", end + 1)


class Root:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.slash = os.path.join(folder, "")
        self._checked = ("", 0.0)

    def check(self, key: str) -> None:
        """Refuses a key that cannot name a file below the root."""
        parts = f"/{key}/"
        is_odd = "/." in parts or "//" in parts or "\0" in key
        if not is_odd and len(key) <= _LONGEST_NAME and key.isascii():
            return
        for name in key.split("/"):
            if name in ("", ".", "..") or "\0" in name:
                raise self._refused(key, 'it must be a relative path with no "..", "." or "//"')
            if name.startswith(STAGING_PREFIX):
                raise self._refused(key, f'"{STAGING_PREFIX}" starts our temporary names')
            try:
                size = len(name.encode())
            except UnicodeEncodeError:
                raise self._refused(key, "it is not valid Unicode") from None
            if size > _LONGEST_NAME:
                raise self._refused(key, f"a name is too long (over {_LONGEST_NAME} bytes)")

    def path(self, key: str) -> str:
        """The path of a checked key, none of whose folders is a link out of the root."""
        self.check(key)
        # A run of files in one folder shares a look at it.
        if folder := key.rpartition("/")[0]:
            checked, until = self._checked
            if folder != checked or monotonic() > until:
                self.check_folders(key)
                self._checked = (folder, monotonic() + _CHECK_SECONDS)
        return self.slash + key

    def check_folders(self, key: str) -> None:
        for folder in folders_of(key):
            path = self.slash + folder
            if os.path.islink(path) and not self.holds(path):
                raise self._refused(key, f'"{folder}" is a link that leaves the root')

    def holds(self, link: str) -> bool:
        root = os.path.realpath(self.folder)
        return os.path.commonpath((root, os.path.realpath(link))) == root

    def require(self) -> None:
        if not os.path.isdir(self.folder):
            raise Outage(
                f"The folder {self.folder} does not exist. Create it, or correct location.root."
            )

    def create(self) -> None:
        missing, folder = [], self.folder
        while not os.path.exists(folder):
            folder = os.path.dirname(folder)
            missing.append(folder)
        try:
            os.makedirs(self.folder, exist_ok=True)
            for parent in missing:
                sync_path(parent)
        except OSError as error:
            raise self.outage("create", error) from None

    def make_folders(self, key: str) -> None:
        self.check_folders(key)
        for folder in folders_of(key):
            path = self.slash + folder
            try:
                os.mkdir(path)
            except FileExistsError:
                if not os.path.isdir(path):
                    raise PermanentError(
                        f'Cannot write "{key}": {path} is a file, and would have to be a folder.',
                        code="OUTPUT_CONFLICT",
                    ) from None

    def sync(self, names: Collection[str]) -> None:
        """Makes these files and folders durable, and the root's own entries."""
        try:
            if len(names) < _MANY_PATHS or not sync_file_system(self.folder):
                for name in names:
                    sync_path(self.slash + name)
                sync_path(self.folder)
        except OSError as error:
            raise self.outage("write to", error) from None

    def outage(self, action: str, error: OSError) -> Outage:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return Outage(f"The disk that holds {self.folder} is full. Free some space on it.")
        return Outage(f"Cannot {action} the folder {self.folder}: {error.strerror}.")

    def gone(self, key: str) -> VersionGone:
        self.require()
        return VersionGone(f"{self.slash}{key} was removed or replaced.")

    def read_error(self, key: str, error: OSError) -> TpfError:
        if error.errno in _NO_FILE:
            return self.gone(key)
        if error.errno in (errno.EACCES, errno.EPERM) and os.access(self.folder, os.X_OK):
            return NotReady(f"Cannot read {self.slash}{key}: {error.strerror}.")
        return self.outage("read", error)

    def write_error(self, key: str, error: OSError) -> TpfError:
        if error.errno == errno.EXDEV:
            return self._refused(key, "its folder is on another file system than the root")
        if error.errno == errno.EFBIG:
            return PermanentError(
                f'Cannot write "{key}" in {self.folder}: file too large. '
                "For an output, set upload.objectSizeBytes to write several.",
                code="TOO_LARGE",
            )
        if error.errno in (errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ):
            return self._refused(key, str(error.strerror).lower())
        return self.outage("write to", error)

    def _refused(self, key: str, reason: str) -> PermanentError:
        return PermanentError(
            f"The key {key[:300]!r} cannot be used in {self.folder}: {reason}.", code="INVALID_KEY"
        )
