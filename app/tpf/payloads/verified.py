"""Reads an object of any store against a SHA-256, hashing each byte once."""

from collections.abc import Iterator
from hashlib import sha256

from tpf.connectors.protocol import Store, Version
from tpf.model.errors import VersionGone


def read_verified(store: Store, key: str, checksum: str | None, size: int) -> Iterator[bytes]:
    """Yields at most `size` bytes. Raises `VersionGone` before it ends unless they all fit."""
    if store.hashes and checksum:
        yield from store.read(Version(key, size, 0, checksum))
        return
    entry, digest = store.stat(key), sha256()
    if entry is None or entry.size != size:
        raise VersionGone
    for chunk in store.read(store.identify(entry)):
        if checksum:
            digest.update(chunk)
        yield chunk
    if checksum and digest.hexdigest() != checksum:
        raise VersionGone
