"""A list that moves to disk as it grows."""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any, Generic, TypeVar

T = TypeVar("T")
PAGE = 500


class Spool(Generic[T]):
    """Append, then read any number of times. Only this process ever sees the file.

    Objects within an item for which `stays` is true remain in memory.
    """

    __slots__ = ("_file", "_length", "_staying", "_stays", "_tail")

    def __init__(self, stays: Callable[[object], bool] | None = None) -> None:
        self._stays = stays
        self._staying: list[object] = []
        self._tail: list[T] = []
        self._file: IO[bytes] | None = None
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def append(self, item: T) -> None:
        self._tail.append(item)
        self._length += 1
        if len(self._tail) == PAGE:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.seek(0, 2)
            _Writer(self._file, self).dump(self._tail)
            self._tail = []

    def pages(self) -> Iterator[list[T]]:
        offset = 0
        for _ in range(self._length // PAGE):
            assert self._file is not None
            self._file.seek(offset)
            page = _Reader(self._file, self).load()
            offset = self._file.tell()
            yield page
        if self._tail:
            yield self._tail

    def __iter__(self) -> Iterator[T]:
        if self._file is None:
            return iter(self._tail)
        return (item for page in self.pages() for item in page)

    def __del__(self) -> None:
        if self._file is not None:
            self._file.close()


class _Writer(pickle.Pickler):
    def __init__(self, file: IO[bytes], spool: Spool[Any]) -> None:
        super().__init__(file)
        self._spool = spool

    def persistent_id(self, value: object) -> int | None:
        if self._spool._stays is None or not self._spool._stays(value):
            return None
        self._spool._staying.append(value)
        return len(self._spool._staying) - 1


class _Reader(pickle.Unpickler):
    def __init__(self, file: IO[bytes], spool: Spool[Any]) -> None:
        super().__init__(file)
        self._spool = spool

    def persistent_load(self, index: int) -> object:
        return self._spool._staying[index]
