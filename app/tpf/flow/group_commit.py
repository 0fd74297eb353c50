"""Batches that form by themselves: what arrives during one write goes in the next."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from tpf.model.errors import Outage

T = TypeVar("T")
R = TypeVar("R")


class GroupCommit(Generic[T, R]):
    """`write` takes a batch and answers for each item, with a result or an exception."""

    def __init__(
        self, write: Callable[[list[T]], Awaitable[Sequence[R | Exception]]], limit: int = 1000
    ) -> None:
        self._write = write
        self._limit = limit
        self._waiting: deque[tuple[Sequence[T], asyncio.Future[list[R | Exception]]]] = deque()
        self._writer: asyncio.Task[None] | None = None

    async def submit(self, item: T) -> R:
        (result,) = await self.submit_all((item,))
        if isinstance(result, Exception):
            raise result
        return result

    async def submit_all(self, items: Sequence[T]) -> list[R | Exception]:
        if not items:
            return []
        loop = asyncio.get_running_loop()
        future: asyncio.Future[list[R | Exception]] = loop.create_future()
        self._waiting.append((items, future))
        if self._writer is None:
            self._writer = loop.create_task(self._drain())
        return await future

    async def _drain(self) -> None:
        try:
            while self._waiting:
                batch: list[T] = []
                askers = []
                while self._waiting and len(batch) < self._limit:
                    items, future = self._waiting.popleft()
                    askers.append((future, slice(len(batch), len(batch) + len(items))))
                    batch += items
                results = await self._commit(batch)
                for future, theirs in askers:
                    if not future.done():
                        future.set_result(results[theirs])
        finally:
            self._writer = None

    async def _commit(self, batch: list[T]) -> list[R | Exception]:
        try:
            return list(await self._write(batch))
        except Exception as error:
            if len(batch) == 1 or isinstance(error, Outage):
                return [error] * len(batch)
        # One bad item must not fail its neighbours.
        half = len(batch) // 2
        return await self._commit(batch[:half]) + await self._commit(batch[half:])
