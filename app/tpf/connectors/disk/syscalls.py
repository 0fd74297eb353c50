"""System calls that `os` lacks."""

import ctypes
import errno
import os
import sys

LINUX = sys.platform == "linux"
libc = ctypes.CDLL(None, use_errno=True)

_AT_FDCWD = -100
_RENAME_NOREPLACE = 1
_UNSUPPORTED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EPERM}
_NFS, _CIFS, _SMB2, _FUSE, _9P = 0x6969, 0xFF534D42, 0xFE534D42, 0x65735546, 0x01021997

_NAMES = (sys.getfilesystemencoding(), sys.getfilesystemencodeerrors())
_renameat2 = getattr(libc, "renameat2", None)


def last_error() -> OSError:
    code = ctypes.get_errno()
    return OSError(code, os.strerror(code))


def rename_new(source: str, target: str) -> None:
    """Renames, or raises `FileExistsError`. A missing source is reported first."""
    if _renameat2 is not None:
        paths = source.encode(*_NAMES), target.encode(*_NAMES)
        if _renameat2(_AT_FDCWD, paths[0], _AT_FDCWD, paths[1], _RENAME_NOREPLACE) == 0:
            return
        if (error := last_error()).errno not in _UNSUPPORTED:
            raise error
    try:
        os.link(source, target, follow_symlinks=False)
    except FileExistsError:
        # One file under both names is this very rename, cut short by a crash.
        if not os.path.samestat(os.lstat(source), os.lstat(target)):
            raise
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        # Without hard links either (FAT, many FUSE mounts), looking first is all that is left.
        os.lstat(source)
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
        os.rename(source, target)
        return
    os.unlink(source)


def is_local(descriptor: int) -> bool:
    """Whether Linux itself keeps this file system, so that leases and syncfs mean what they say."""
    if not LINUX:
        return False
    statfs = (ctypes.c_ulong * 32)()
    if libc.fstatfs(descriptor, statfs):
        raise last_error()
    return statfs[0] & 0xFFFFFFFF not in (_NFS, _CIFS, _SMB2, _FUSE, _9P)


def sync_file_system(folder: str) -> bool:
    """Flushes everything on the folder's file system, if that can be done."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if not is_local(descriptor):
            return False
        if libc.syncfs(descriptor):
            raise last_error()
        return True
    finally:
        os.close(descriptor)


def sync_path(path: str) -> None:
    """Flushes a file or folder, if it is there."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some mounts have no way to flush a folder.
            raise
    finally:
        os.close(descriptor)


def write_all(descriptor: int, data: bytes) -> None:
    written = os.write(descriptor, data)
    while written < len(data):
        written += os.write(descriptor, memoryview(data)[written:])
