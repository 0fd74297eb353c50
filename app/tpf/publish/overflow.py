"""Holds on disk the items of groups that cannot be open yet."""

import sqlite3
from collections.abc import Iterator
from typing import Any

from tpf.pipeline.shapes import Shape


class Overflow:
    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        # An empty name is a private temporary file, gone with the connection or the process.
        self._db = sqlite3.connect("", isolation_level=None)
        self._db.executescript(
            """PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
            CREATE TABLE items (name BLOB, origin INTEGER, item BLOB, is_batch INTEGER); BEGIN"""
        )

    def add(self, group: str, origin: int, item: Any) -> None:
        name = group.encode("utf-8", "surrogatepass")
        if is_batch := type(item).__module__ == "pyarrow.lib":
            from tpf.publish import batches

            data = batches.encode(item)
        else:
            data = self._shape.encode(item)
        self._db.execute("INSERT INTO items VALUES (?, ?, ?, ?)", (name, origin, data, is_batch))

    def __iter__(self) -> Iterator[tuple[str, int, Any]]:
        """Group by group, each in the order in which its items came."""
        rows = self._db.execute("SELECT * FROM items ORDER BY name, rowid")
        for name, origin, data, is_batch in rows:
            if is_batch:
                from tpf.publish import batches

                item = batches.decode(data)
            else:
                item = self._shape.decode(data)
            yield name.decode("utf-8", "surrogatepass"), origin, item

    def close(self) -> None:
        self._db.close()
