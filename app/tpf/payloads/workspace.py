"""Private temporary folders, which go when their work ends, or else when the next worker starts."""

import errno
import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path

from tpf.model.errors import Outage

_PREFIX = "tpf-work-"
_UNLOCKED_SECONDS = 1
_numbers = count()


@cache
def _home() -> str:
    """Locked for as long as this process lives."""
    home = tempfile.mkdtemp(prefix=_PREFIX)
    fcntl.flock(os.open(home, os.O_RDONLY), fcntl.LOCK_EX)
    return home


def create() -> Path:
    folder = f"{_home()}/{next(_numbers)}"
    os.makedirs(folder, 0o700)
    return Path(folder)


@contextmanager
def needing_space(key: str) -> Iterator[None]:
    """A full disk is an outage, and no fault of the object being copied."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise Outage(f"No space is left to stage {key}. Free some in TMPDIR.") from None


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.lexists(folder):  # An unpacked archive may hold read-only folders.
        for parent, names, _ in os.walk(folder):
            for name in names:
                with suppress(OSError):
                    if not os.path.islink(inner := os.path.join(parent, name)):
                        os.chmod(inner, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


def remove_own() -> None:
    if _home.cache_info().currsize:
        remove(Path(_home()))


def remove_abandoned() -> None:
    """Removes this user's workspaces whose process has died."""
    for home in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            descriptor = os.open(home, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                status = os.fstat(descriptor)
                # A folder that was made this instant is empty, and about to be locked.
                just_made = time.time() - status.st_mtime < _UNLOCKED_SECONDS
                if status.st_uid == os.getuid() and not (just_made and not os.listdir(descriptor)):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    remove(home)
            finally:
                os.close(descriptor)
