"""Deletes one version of a file on an SFTP server, and never a later one.

SFTP has no conditional delete. So the file is first moved out of a sender's way, to a hidden name
that says which size and time may be destroyed. Whoever finds that name, also after a crash,
destroys such a file and puts any other back.
"""

import posixpath
import re
from contextlib import suppress

from asyncssh import SFTPClient

from tpf.connectors.protocol import STAGING_PREFIX, Entry
from tpf.connectors.sftp_session import ABSENT

HELD = re.compile(rf"{re.escape(STAGING_PREFIX)}held-(\d+)-(\d+)-(.+)", re.DOTALL)
_LONGEST_NAME = 255


async def remove(path: str, entry: Entry, client: SFTPClient) -> bool:
    """False if the file is no longer what `entry` shows."""
    folder, name = posixpath.split(path)
    hidden = f"{STAGING_PREFIX}held-{entry.size}-{int(entry.modified)}-{name}"
    try:
        if len(hidden.encode()) > _LONGEST_NAME:
            await client.remove(path)
            return True
        await client.rename(path, held := posixpath.join(folder, hidden))
    except ABSENT:
        return False
    return await settle(held, client)


async def settle(held: str, client: SFTPClient) -> bool:
    """False if the file was another version than the one to be deleted."""
    folder, hidden = posixpath.split(held)
    parts, same = HELD.fullmatch(hidden), True
    assert parts is not None
    path = posixpath.join(folder, parts[3])
    with suppress(*ABSENT):  # Someone else settled it.
        file = await client.stat(held)
        same = (file.size or 0, file.mtime or 0) == (int(parts[1]), int(parts[2]))
        if same or await client.lexists(path):
            await client.remove(held)
        else:
            await client.rename(held, path)
    return same
