"""Private temporary folders, which go when their work ends, or else when the next worker starts."""

import fcntl
import os
import shutil
import tempfile
import time
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path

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


def remove(folder: Path) -> None:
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
