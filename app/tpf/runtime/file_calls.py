"""Wraps each call of a file service: references become files, and returned files are staged."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from inspect import isawaitable
from pathlib import Path
from typing import Any

from tpf.flow.bridges import threads
from tpf.flow.scope import Scope
from tpf.model.claim import LeaseLost
from tpf.model.errors import NotReady, PermanentError
from tpf.payloads.errors import PayloadChanged
from tpf.payloads.invocation import Invocation, each
from tpf.payloads.materializer import Materializer
from tpf.pipeline.plan import Cardinality, StepPlan
from tpf.publish.files import FileRounds, StagedFile
from tpf.steps.callees import Bound


@dataclass(frozen=True, slots=True)
class Returned:
    """An item whose files are staged and not yet published."""

    values: dict[str, Any]
    """Its attributes, with `StagedFile`s where the references will be."""
    files: list[StagedFile]


@dataclass(frozen=True, slots=True)
class FileCalls:
    step: StepPlan
    index: int
    service: Bound
    materializer: Materializer
    scope: Scope
    rounds: FileRounds | None

    def bound(self) -> Bound:
        assert self.step.service is not None
        many = self.step.cardinality is Cardinality.ONE_TO_MANY
        if self.step.service.is_async:
            return self._many_async if many else self._one_async
        return self._many if many else self._one

    def _one(self, context: object, item: Any) -> Any:
        with closing(Invocation(self.materializer, self.scope.check)) as work:
            return self._take(work, item, self.service(context, self._stage(work, item)))

    def _many(self, context: object, item: Any) -> Iterator[Any]:
        with closing(Invocation(self.materializer, self.scope.check)) as work:
            returned = self.service(context, self._stage(work, item))
            try:
                for value in returned:
                    yield self._take(work, item, value)
            finally:
                if hasattr(returned, "close"):
                    returned.close()

    async def _one_async(self, context: object, item: Any) -> Any:
        work = Invocation(self.materializer, self.scope.check)
        try:
            value = await self.service(context, await _off_loop(self._stage, work, item))
            return await _off_loop(self._take, work, item, value)
        finally:
            await _off_loop(work.close)

    async def _many_async(self, context: object, item: Any) -> AsyncIterator[Any]:
        work, returned = Invocation(self.materializer, self.scope.check), None
        try:
            returned = self.service(context, await _off_loop(self._stage, work, item))
            if isawaitable(returned):
                returned = await returned
            if hasattr(returned, "__aiter__"):
                async for value in returned:
                    yield await _off_loop(self._take, work, item, value)
            else:
                for value in returned:
                    yield await _off_loop(self._take, work, item, value)
        finally:
            try:
                if returned is not None and hasattr(returned, "aclose"):
                    await returned.aclose()
            finally:
                await _off_loop(work.close)

    def _stage(self, work: Invocation, item: Any) -> Any:
        assert self.step.files is not None
        try:
            return work.stage(self.step.files.input, item)
        except (PayloadChanged, NotReady) as error:  # Not the item's fault, so never a reject.
            raise self.scope.stop(error, self.index) from error

    def _take(self, work: Invocation, item: Any, value: Any) -> Any:
        assert self.step.files is not None
        plan, rounds = self.step.files.output, self.rounds
        if plan is None or rounds is None or (value is None and self.step.may_skip):
            return value
        files: list[StagedFile] = []

        def stage(path: Path) -> StagedFile:
            with work.open_returned(path) as file:
                try:
                    files.append(rounds.stage(path.name, file))
                except LeaseLost as error:
                    raise self.scope.stop(error) from error
            return files[-1]

        if plan.view is Path:
            return Returned({plan.files[0]: stage(value)}, files)
        if not isinstance(value, plan.view):
            found = "None" if value is None else type(value).__name__
            raise PermanentError(f"Expected {plan.view.__name__}, but got {found}.")
        values = {name: getattr(value, own) for own, name in plan.fields.items()}
        values |= {name: each(values[name], stage) for name in plan.files}
        values |= {name: getattr(item, theirs) for theirs, name in plan.carried.items()}
        return Returned(values, files)


async def _off_loop(function: Callable[..., Any], *args: Any) -> Any:
    """If cancelled, still waits for the thread: it must not write to a removed workspace."""
    running = asyncio.wrap_future(threads.submit(function, *args))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        while not running.done():
            with suppress(BaseException):
                await asyncio.shield(running)
        raise
