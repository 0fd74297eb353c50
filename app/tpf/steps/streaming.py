"""Runs the steps that take a stream, give one, or both."""

from asyncio import CancelledError
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from inspect import isawaitable
from typing import Any, Self

from tpf.flow.bridges import drain, pour, produced_by_task, produced_by_thread
from tpf.flow.channel import Channel
from tpf.flow.scope import MANY_RECORDS, Stream
from tpf.flow.spool import PAGE, Spool
from tpf.pipeline.shapes import Shape
from tpf.steps.call import Call
from tpf.steps.callees import Bound
from tpf.steps.mapping import Enters, Result, Results, on_loop, one_by_one


def _results(service: Bound, call: Call, argument: object, many: bool, origin: int) -> Results:
    """What one sync call returns or yields."""
    returned: Any = None
    try:
        call.resume()
        returned = service(call.context, argument)
        for value in returned if many else (returned,):
            call.pause()
            yield origin, value, False
            call.resume()
    except BaseException as error:
        raise call.failed(error) from error
    finally:
        call.pause()
        if many and hasattr(returned, "close"):
            returned.close()


async def _put_results(
    service: Bound, call: Call, argument: object, many: bool, origin: int, results: Channel[Result]
) -> None:
    """The same for an async call."""

    async def put(value: object) -> None:
        call.pause()
        await results.put_async((origin, value, False))
        call.resume()

    returned: Any = None
    try:
        call.resume()
        returned = service(call.context, argument)
        if isawaitable(returned):
            returned = await returned
        if many and hasattr(returned, "__aiter__"):
            async for value in returned:
                await put(value)
        else:
            for value in returned if many else (returned,):
                await put(value)
    except BaseException as error:
        raise call.failed(error) from error
    finally:
        call.pause()
        if many and hasattr(returned, "aclose"):
            await returned.aclose()


def expand(
    upstream: Stream,
    enters: Enters,
    service: Bound,
    new_call: Callable[[int], Call],
    is_async: bool,
    concurrency: int,
) -> Results:
    """`A -> Iterator[B]`."""
    if concurrency > 1:
        return _expand_ahead(upstream, enters, service, new_call, is_async, concurrency)
    return (_expand_on_loop if is_async else _expand_inline)(upstream, enters, service, new_call)


def _expand_inline(
    upstream: Stream, enters: Enters, service: Bound, new_call: Callable[[int], Call]
) -> Results:
    for origin, item in upstream:
        if enters(item):
            yield from _results(service, new_call(origin), item, True, origin)
        else:
            yield origin, item, True


def _expand_on_loop(
    upstream: Stream, enters: Enters, service: Bound, new_call: Callable[[int], Call]
) -> Results:
    def put(origin: int, item: object, results: Channel[Result]) -> Awaitable[None]:
        return _put_results(service, new_call(origin), item, True, origin, results)

    return on_loop(upstream, partial(one_by_one, enters, put))


def _expand_ahead(
    upstream: Stream,
    enters: Enters,
    service: Bound,
    new_call: Callable[[int], Call],
    is_async: bool,
    concurrency: int,
) -> Results:
    """Calls that run ahead wait once their channel is full."""
    window: deque[tuple[ExitStack, Iterator[Result]]] = deque()

    def oldest() -> Iterator[Result]:
        stack, results = window.popleft()
        with stack:
            yield from results

    try:
        for origin, item in upstream:
            stack = ExitStack()
            results: Iterator[Result] = iter([(origin, item, True)])
            if enters(item):
                arguments = (service, new_call(origin), item, True, origin)
                if is_async:
                    producer = produced_by_task(partial(_put_results, *arguments))
                else:
                    producer = produced_by_thread(partial(pour, _results(*arguments)))
                results = drain(stack.enter_context(producer))
            window.append((stack, results))
            if len(window) >= concurrency:
                yield from oldest()
        while window:
            yield from oldest()
    finally:
        for stack, _ in window:
            stack.close()


class _Waiting:
    """Items that passed a sync step while it was reading, and go on before its next result."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._first: list[tuple[int, Any]] = []
        self._more: Spool[tuple[int, bytes]] = Spool()

    def add(self, origin: int, item: object) -> None:
        if len(self._first) < PAGE:
            self._first.append((origin, item))
        else:
            self._more.append((origin, self._shape.encode(item)))

    def release(self) -> Iterator[Result]:
        if self._first:
            first, more, self._first, self._more = self._first, self._more, [], Spool()
            yield from ((origin, item, True) for origin, item in first)
            yield from ((origin, self._shape.decode(data), True) for origin, data in more)


def gather(
    upstream: Stream, enters: Enters, service: Bound, call: Call, many: bool, leaves: Shape
) -> Results:
    """`Iterator[A] -> B` and `Iterator[A] -> Iterator[B]`."""
    waiting = _Waiting(leaves)

    def items() -> Iterator[Any]:
        call.pause()
        for origin, item in upstream:
            if not enters(item):
                waiting.add(origin, item)
                continue
            call.origin = origin
            call.resume()
            yield item
            call.pause()
        call.origin = MANY_RECORDS
        call.resume()

    with closing(_results(service, call, items(), many, MANY_RECORDS)) as results:
        for result in results:
            yield from waiting.release()
            yield result
    yield from waiting.release()
    # The step may have stopped reading early; the steps before it still run to their end.
    yield from ((origin, item, True) for origin, item in upstream if not enters(item))


class _Incoming:
    """An async step's input. Unlike a generator, it goes on after a wait for it is cancelled."""

    def __init__(
        self, inputs: Channel[tuple[int, Any]], results: Channel[Result], enters: Enters, call: Call
    ) -> None:
        self._inputs = inputs
        self._results = results
        self._enters = enters
        self._call = call
        self._chunk: deque[tuple[int, Any]] = deque()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        self._call.pause()
        try:
            entry = await self.take()
        except CancelledError:
            self._call.resume()
            raise
        self._call.origin = entry[0] if entry else MANY_RECORDS
        self._call.resume()
        if entry is None:
            raise StopAsyncIteration
        return entry[1]

    async def aclose(self) -> None:
        """The steps before it still run to their end."""

    async def take(self) -> tuple[int, Any] | None:
        """The step's next item. Those of other types go on meanwhile."""
        while True:
            if not self._chunk:
                self._chunk.extend(await self._inputs.take_async())
                if not self._chunk:
                    return None
            entry = self._chunk.popleft()
            if self._enters(entry[1]):
                return entry
            await self._results.put_async((*entry, True))


def gather_async(
    upstream: Stream, enters: Enters, service: Bound, call: Call, many: bool
) -> Results:
    async def produce(inputs: Channel[tuple[int, Any]], results: Channel[Result]) -> None:
        incoming = _Incoming(inputs, results, enters, call)
        await _put_results(service, call, incoming, many, MANY_RECORDS, results)
        while await incoming.take():
            pass

    return on_loop(upstream, produce)
