"""Runs iterators and coroutines beside the calling thread.

Users' async code has one event loop of its own, so a step that blocks it cannot stall the engine.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import uvloop

from tpf.flow.channel import Channel

T = TypeVar("T")

threads = ThreadPoolExecutor(max_workers=100_000, thread_name_prefix="tpf")
"""Reuses idle threads and never queues: callers bound their own concurrency."""

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None


def user_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _lock:
        if _loop is None:
            _loop = uvloop.new_event_loop()
            _loop.set_default_executor(threads)
            threading.Thread(target=_loop.run_forever, name="tpf-async", daemon=True).start()
        return _loop


def wait_for(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine on the users' loop, and blocks until it ends."""

    async def caught() -> tuple[T | None, BaseException | None]:
        try:
            return await coroutine, None
        except BaseException as error:  # SystemExit would stop the loop for everyone
            return None, error

    value, error = asyncio.run_coroutine_threadsafe(caught(), user_loop()).result()
    if error is not None:
        raise error
    return value  # type: ignore[return-value]


async def in_thread(function: Callable[..., T], *args: Any) -> T:
    return await asyncio.get_running_loop().run_in_executor(threads, function, *args)


@contextmanager
def produced_by_thread(
    produce: Callable[[Channel[T]], None], limit: float = 128
) -> Iterator[Channel[T]]:
    """A channel that another thread fills. Leaving waits until that thread has stopped."""
    channel: Channel[T] = Channel(limit)

    def run() -> None:
        try:
            produce(channel)
        except BaseException as error:
            channel.end(error)
        else:
            channel.end()

    running = threads.submit(run)
    try:
        yield channel
    finally:
        channel.close()
        running.result()


@contextmanager
def produced_by_task(
    produce: Callable[[Channel[T]], Coroutine[Any, Any, None]],
) -> Iterator[Channel[T]]:
    """A channel that a task on the users' loop fills. Leaving cancels it and waits for it."""
    channel: Channel[T] = Channel()
    loop, stopped = user_loop(), threading.Event()
    tasks: list[asyncio.Task[None]] = []

    async def run() -> None:
        try:
            await produce(channel)
        except BaseException as error:
            channel.end(error)
        else:
            channel.end()

    def start() -> None:
        tasks.append(loop.create_task(run()))
        tasks[0].add_done_callback(lambda _: stopped.set())

    loop.call_soon_threadsafe(start)
    try:
        yield channel
    finally:
        channel.close()
        if not stopped.is_set():
            loop.call_soon_threadsafe(lambda: tasks[0].cancel())
            stopped.wait()


def pour(items: Generator[T, None, None], channel: Channel[T]) -> None:
    try:
        for item in items:
            channel.put(item)
    finally:
        items.close()


def drain(channel: Channel[T]) -> Iterator[T]:
    while chunk := channel.take():
        yield from chunk


async def drain_async(channel: Channel[T]) -> AsyncIterator[T]:
    while chunk := await channel.take_async():
        for item in chunk:
            yield item
