"""Walks the root, and says why anything in it cannot be an input."""

import os
from collections.abc import Iterator
from stat import S_ISDIR, S_ISLNK, S_ISREG

from tpf.connectors.disk.reading import fingerprint
from tpf.connectors.disk.removal import HELD, Remover
from tpf.connectors.disk.root import Root
from tpf.connectors.disk.writers import Writers
from tpf.connectors.protocol import STAGING_PREFIX, Entry, Skipped

_new = tuple.__new__  # A named tuple's own constructor would be a tenth of a listing's time.


class Lister:
    def __init__(self, root: Root, writers: Writers, remover: Remover) -> None:
        self._root = root
        self._writers = writers
        self._remover = remover

    def list(self, prefix: str) -> Iterator[Entry | Skipped]:
        root = self._root
        root.require()
        root.check_folders(prefix)
        top = prefix[: prefix.rfind("/") + 1]
        folders = [top]
        while folders:
            folder = folders.pop()
            try:
                descriptor = os.open(root.slash + folder, os.O_RDONLY | os.O_DIRECTORY)
                try:
                    self._writers.watch(root.slash + folder)
                    # With a descriptor, each stat looks up one name and not a whole path.
                    with os.scandir(descriptor) as found:
                        for item in found:
                            name = item.name
                            key = folder + name
                            if name[0] != "." and name.isascii() and key.startswith(prefix):
                                try:
                                    file = item.stat(follow_symlinks=False)
                                except OSError:
                                    pass
                                else:
                                    if S_ISREG(file.st_mode):
                                        state = fingerprint(file)
                                        yield _new(
                                            Entry,
                                            (key, file.st_size, file.st_mtime, state, None, None),
                                        )
                                        continue
                            if name.startswith(HELD):
                                yield from self._remover.resume(key)
                            elif key.startswith(prefix) and not name.startswith(STAGING_PREFIX):
                                outcome = self._examine(key, item)
                                if outcome is None:
                                    folders.append(key + "/")
                                else:
                                    yield outcome
                finally:
                    os.close(descriptor)
            except FileNotFoundError:
                root.require()
            except OSError as error:
                if folder == top:
                    raise root.outage("list", error) from None
                yield Skipped(folder, f"The folder cannot be read: {error.strerror}.")

    def _examine(self, key: str, item: os.DirEntry[str]) -> Entry | Skipped | None:
        """None for a folder to descend into."""
        try:
            key.encode()
        except UnicodeEncodeError:
            shown = os.fsencode(key).decode(errors="backslashreplace")
            return Skipped(shown, "Its name is not UTF-8. Rename it.")
        try:
            file = item.stat(follow_symlinks=False)
            if S_ISDIR(file.st_mode):
                return Skipped(key + "/", "It is a hidden folder.") if item.name[0] == "." else None
            if S_ISLNK(file.st_mode):
                if not self._root.holds(self._root.slash + key):
                    return Skipped(key, "It is a link that leaves the root.")
                file = item.stat()
                if S_ISDIR(file.st_mode):
                    return Skipped(key, "It links to a folder that is listed by its own name.")
        except FileNotFoundError:
            return Skipped(key, "It vanished during the listing, or is a link to nothing.")
        except OSError as error:
            return Skipped(key, f"It cannot be read: {error.strerror}.")
        if not S_ISREG(file.st_mode):
            return Skipped(key, "It is not a regular file.")
        return Entry(key, file.st_size, file.st_mtime, fingerprint(file))
