"""A bounded queue from one producer to one consumer, each a thread or a coroutine."""

import asyncio
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")
Wake = Callable[[], None]


class Closed(BaseException):
    """The consumer has gone."""


class Channel(Generic[T]):
    """The consumer takes whatever is there, so a hop carries a chunk and never waits to fill."""

    def __init__(self, limit: float = 128) -> None:
        self._limit = limit
        self._lock = threading.Lock()
        self._items: list[T] = []
        self._weight = 0.0
        self._ended = False
        self._error: BaseException | None = None
        self._closed = False
        self._consumer: Wake | None = None
        self._producer: Wake | None = None

    def put(self, item: T, weight: float = 1) -> None:
        if self._add(item, weight):
            self._block(self._await_room)

    async def put_async(self, item: T) -> None:
        if self._add(item, 1):
            await self._suspend(self._await_room)

    def end(self, error: BaseException | None = None) -> None:
        """The producer's last call. The consumer gets `error` after the items before it."""
        with self._lock:
            self._ended, self._error = True, error
            self._wake_consumer()

    def take(self) -> list[T]:
        """At least one item, or none at the end."""
        if not self._items:
            self._block(self._await_items)
        return self._remove()

    async def take_async(self) -> list[T]:
        if not self._items:
            await self._suspend(self._await_items)
        return self._remove()

    def close(self) -> None:
        """The consumer's last call."""
        with self._lock:
            self._closed = True
            self._wake_producer()

    def _add(self, item: T, weight: float) -> bool:
        with self._lock:
            if self._closed:
                raise Closed
            self._items.append(item)
            self._weight += weight
            if self._consumer:
                self._wake_consumer()
            return self._weight >= self._limit

    def _remove(self) -> list[T]:
        with self._lock:
            items, self._items, self._weight = self._items, [], 0
            self._wake_producer()
        if not items and self._error is not None:
            raise self._error
        return items

    def _await_room(self, wake: Wake) -> bool:
        with self._lock:
            if self._weight >= self._limit and not self._closed:
                self._producer = wake
            return self._producer is not None

    def _await_items(self, wake: Wake) -> bool:
        with self._lock:
            if not self._items and not self._ended:
                self._consumer = wake
            return self._consumer is not None

    def _wake_consumer(self) -> None:
        wake, self._consumer = self._consumer, None
        if wake:
            wake()

    def _wake_producer(self) -> None:
        wake, self._producer = self._producer, None
        if wake:
            wake()

    @staticmethod
    def _block(must_wait: Callable[[Wake], bool]) -> None:
        latch = threading.Lock()
        latch.acquire()
        if must_wait(latch.release):
            latch.acquire()

    @staticmethod
    async def _suspend(must_wait: Callable[[Wake], bool]) -> None:
        loop, woken = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            loop.call_soon_threadsafe(woken.set)

        if must_wait(wake):
            await woken.wait()
