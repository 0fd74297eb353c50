"""A file service that turns one file into many."""

from collections.abc import Iterator
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import tpf

# maxBytes is checked once a file is written; this keeps a huge member off the disk.
LARGEST_MEMBER = 20 * 1024 * 1024


def extract(archive: Path) -> Iterator[Path]:
    try:
        with ZipFile(archive) as members:
            for member in members.infolist():
                if member.file_size > LARGEST_MEMBER:
                    raise tpf.PermanentError(f"{member.filename} is over {LARGEST_MEMBER:,} bytes.")
                if not member.is_dir():
                    file = Path(members.extract(member, archive.with_name("members")))
                    yield file
                    file.unlink()  # It has been copied by now.
    except BadZipFile as error:
        raise tpf.PermanentError(f"{archive.name} cannot be unpacked: {error}.") from None
