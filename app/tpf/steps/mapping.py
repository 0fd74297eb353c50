"""Runs `A -> B` steps: sync or async, one item at a time or several, always in order."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Generator
from functools import partial
from typing import Any

from tpf.flow.bridges import (
    drain,
    drain_async,
    in_thread,
    pour,
    produced_by_task,
    produced_by_thread,
)
from tpf.flow.channel import Channel
from tpf.flow.scope import Stream
from tpf.steps.call import Call
from tpf.steps.callees import Bound

Result = tuple[int, Any, bool]
"""An origin, a value, and whether the value is an item that passed the step by."""
Results = Generator[Result, None, None]
Enters = Callable[[object], bool]
"""Says whether an item is for the step, and counts it if so."""

REJECTED = object()


def _once(service: Bound, call: Call, item: object) -> Any:
    call.resume()
    try:
        return service(call.context, item)
    except BaseException as error:
        call.pause()
        call.set_aside(item, error)
        return REJECTED
    finally:
        call.pause()


async def _once_async(service: Bound, call: Call, item: object) -> Any:
    call.resume()
    try:
        return await service(call.context, item)
    except BaseException as error:
        call.pause()
        call.set_aside(item, error)
        return REJECTED
    finally:
        call.pause()


def map_inline(upstream: Stream, enters: Enters, service: Bound, call: Call) -> Results:
    for origin, item in upstream:
        if enters(item):
            call.origin, call.used = origin, 0.0
            yield origin, _once(service, call, item), False
        else:
            yield origin, item, True


def map_on_loop(
    upstream: Stream,
    enters: Enters,
    service: Bound,
    new_call: Callable[[int], Call],
    is_async: bool,
    concurrency: int,
) -> Results:
    once = partial(_once_async, service) if is_async else partial(in_thread, _once, service)

    async def put(origin: int, item: object, results: Channel[Result]) -> None:
        await results.put_async((origin, await once(new_call(origin), item), False))

    async def several(inputs: Channel[tuple[int, Any]], results: Channel[Result]) -> None:
        ordered: asyncio.Queue[Result | BaseException | None] = asyncio.Queue(4 * concurrency + 64)
        places = asyncio.Semaphore(concurrency)
        running: set[asyncio.Future[Any]] = set()

        def finished(task: asyncio.Future[Any]) -> None:
            running.discard(task)
            places.release()
            if not task.cancelled():
                task.exception()  # The scope has it, even if its turn never comes.

        async def start() -> None:
            try:
                async for origin, item in drain_async(inputs):
                    if passes := not enters(item):
                        await ordered.put((origin, item, passes))
                        continue
                    await places.acquire()
                    running.add(task := asyncio.ensure_future(once(new_call(origin), item)))
                    task.add_done_callback(finished)
                    await ordered.put((origin, task, passes))
            except asyncio.CancelledError:
                raise
            except BaseException as error:
                await ordered.put(error)
            else:
                await ordered.put(None)

        starter = asyncio.ensure_future(start())
        try:
            while (entry := await ordered.get()) is not None:
                if isinstance(entry, BaseException):
                    raise entry
                origin, value, passes = entry
                await results.put_async((origin, value if passes else await value, passes))
        finally:
            # A thread cannot be cancelled, and must not outlive its execution.
            for task in (starter, *(running if is_async else ())):
                task.cancel()
            await asyncio.wait([starter, *running])

    return on_loop(upstream, partial(one_by_one, enters, put) if concurrency == 1 else several)


async def one_by_one(
    enters: Enters,
    put: Callable[[int, Any, Channel[Result]], Awaitable[None]],
    inputs: Channel[tuple[int, Any]],
    results: Channel[Result],
) -> None:
    async for origin, item in drain_async(inputs):
        if enters(item):
            await put(origin, item, results)
        else:
            await results.put_async((origin, item, True))


def on_loop(
    upstream: Stream,
    produce: Callable[[Channel[tuple[int, Any]], Channel[Result]], Coroutine[Any, Any, None]],
) -> Results:
    """Runs `produce` on the users' loop, with its inputs and results crossing in chunks."""
    with (
        produced_by_thread(partial(pour, upstream)) as inputs,
        produced_by_task(partial(produce, inputs)) as results,
    ):
        yield from drain(results)
