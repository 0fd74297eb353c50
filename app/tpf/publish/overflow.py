"""Holds on disk the items of groups that cannot be open yet."""

import sqlite3
from collections.abc import Iterator


class Overflow:
    def __init__(self) -> None:
        # An empty name is a private temporary file, gone with the connection or the process.
        self._db = sqlite3.connect("", isolation_level=None)
        self._db.executescript(
            """PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
            CREATE TABLE items (name BLOB, origin INTEGER, item BLOB); BEGIN"""
        )

    def add(self, group: str, origin: int, item: bytes) -> None:
        name = group.encode("utf-8", "surrogatepass")
        self._db.execute("INSERT INTO items VALUES (?, ?, ?)", (name, origin, item))

    def __iter__(self) -> Iterator[tuple[str, int, bytes]]:
        """Group by group, each in the order in which its items came."""
        rows = self._db.execute("SELECT name, origin, item FROM items ORDER BY name, rowid")
        for name, origin, item in rows:
            yield name.decode("utf-8", "surrogatepass"), origin, item

    def close(self) -> None:
        self._db.close()
