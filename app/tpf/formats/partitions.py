"""Sorts batches into partitions, in memory that does not grow with their rows."""

import tempfile
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from tpf.formats.faults import listed
from tpf.model.errors import InvalidData

MAX_PARTITIONS = 10_000
_HELD_BYTES = 2**24

Values = tuple[Any, ...]


class Partitions:
    """Rows past `_HELD_BYTES` wait in a temporary file with no name. Their order is kept."""

    def __init__(self, schema: pa.Schema, columns: Sequence[str]) -> None:
        self._schema = schema
        self._columns = list(columns)
        self._held: list[pa.RecordBatch] = []
        self._size = 0
        self._file: IO[bytes] | None = None
        self._spilled: dict[Values, array[int]] = defaultdict(lambda: array("q"))
        """The offset and length of each piece, in turn."""

    def add(self, batch: pa.RecordBatch) -> None:
        if self._size > _HELD_BYTES:
            file = self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            for values, piece in self._split().items():
                self._spilled[values].extend((file.tell(), file.write(piece.serialize())))
        self._held.append(batch)
        self._size += batch.nbytes

    def drain(self) -> Iterator[tuple[Values, Iterator[pa.Table]]]:
        """Each partition's values, and its rows in pieces that suit a Parquet row group."""
        last = self._split()
        for values in dict.fromkeys([*self._spilled, *last]):
            yield values, self._groups(self._spilled.pop(values, ()), last.pop(values, None))

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _groups(self, places: Sequence[int], last: pa.RecordBatch | None) -> Iterator[pa.Table]:
        pieces, size = [], 0
        for offset, length in zip(places[::2], places[1::2], strict=True):
            assert self._file is not None
            self._file.seek(offset)
            pieces.append(pa.ipc.read_record_batch(self._file.read(length), self._schema))
            if (size := size + length) > _HELD_BYTES:
                yield pa.Table.from_batches(pieces)
                pieces, size = [], 0
        if pieces := pieces if last is None else [*pieces, last]:
            yield pa.Table.from_batches(pieces)

    def _split(self) -> dict[Values, pa.RecordBatch]:
        if not self._held:
            return {}
        rows = pa.concat_batches(self._held)
        self._held, self._size = [], 0
        if not self._columns:
            return {(): rows}
        order = [(at, "ascending") for at in range(len(self._columns))]
        names = [str(at) for at, _ in order]
        # By position, since Arrow takes a name that starts with a dot for a path.
        keys = pa.table(rows.select(self._columns).columns, names)
        counts = keys.group_by(names, use_threads=False).aggregate([([], "count_all")])
        self._limit(len(counts))
        if len(counts) > 1:
            rows = rows.take(pc.sort_indices(keys, order))
            counts = counts.sort_by(order)
        found, start = {}, 0
        for *values, count in zip(*(column.to_pylist() for column in counts.columns), strict=True):
            found[tuple(values)] = rows.slice(start, count)
            start += count
        self._limit(len(found.keys() | self._spilled.keys()))
        return found

    def _limit(self, partitions: int) -> None:
        if partitions > MAX_PARTITIONS:
            raise InvalidData(
                f"The rows fall into more than {MAX_PARTITIONS:,} partitions, the limit for one "
                f"input. Set partitionBy to something coarser than {listed(self._columns)}."
            )
