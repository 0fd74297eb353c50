"""One caller's stream of inputs: each is stored, acknowledged and followed to its end."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from itertools import islice
from time import monotonic
from typing import NamedTuple
from uuid import UUID

from tpf.api.service import Service
from tpf.api.streams.events import Emit, Event, portions
from tpf.api.streams.tasks import together
from tpf.model.errors import TpfError
from tpf.model.status import Status
from tpf.pipeline.handoffs import checkpoint_kinds
from tpf.runtime.registration import Registered
from tpf.runtime.submission import BacklogFull, Submitted
from tpf.store import checkpoints, outcomes
from tpf.store.hints import set_within

MOST_OPEN = 20_000
"""A stream is not read while this many of its inputs have no outcome."""
_BATCH = 1000
_PAGE = 5000
_SHORTEST_PAUSE = 0.005
_LONGEST_PAUSE = 0.25
_SWEEP_SECONDS = 1


class Input(NamedTuple):
    line: int
    body: bytes | TpfError
    """JSON, or why this line has none."""
    key: str | None = None


class Ingest:
    def __init__(self, service: Service, pipeline: Registered, emit: Emit, results: bool) -> None:
        """Without `results`, the stream ends once every input is stored."""
        self._database = service.database
        self._submissions = service.submissions[pipeline.id]
        self._submissions.check_takes_values()
        self._kind = checkpoint_kinds(pipeline.plan).get(None)
        self._emit = emit
        self._results = results
        self._open: dict[UUID, list[int]] = {}
        """The lines that wait for each execution, oldest first."""
        self._open_lines = 0
        self._reading = True
        self._has_answered = False
        self._added = asyncio.Event()
        self._room = asyncio.Event()

    async def run(self, batches: AsyncIterator[Sequence[Input]]) -> None:
        """Raises `BacklogFull` if the first inputs are refused for it: nothing is stored then."""
        await together(self._read(batches), self._follow())

    async def _read(self, batches: AsyncIterator[Sequence[Input]]) -> None:
        async for batch in batches:
            for start in range(0, len(batch), _BATCH):
                while self._open_lines >= MOST_OPEN:
                    self._room.clear()
                    await self._room.wait()
                await self._admit(batch[start : start + _BATCH])
        self._reading = False
        self._added.set()

    async def _admit(self, batch: Sequence[Input]) -> None:
        async for answers in self._submissions.submit_all([each[1:] for each in batch]):
            first = answers[0][1]
            if not self._has_answered and all(isinstance(a, BacklogFull) for _, a in answers):
                assert isinstance(first, BacklogFull)
                raise first
            self._has_answered = True
            await self._emit([_acknowledgement(batch[n].line, answer) for n, answer in answers])
            for index, answer in answers:
                if self._results and isinstance(answer, Submitted):
                    self._open.setdefault(answer.execution_id, []).append(batch[index].line)
                    self._open_lines += 1
            self._added.set()

    async def _follow(self) -> None:
        """Executions start in their order, so the oldest are asked about often and all seldom."""
        pause, next_sweep = _SHORTEST_PAUSE, monotonic() + _SWEEP_SECONDS
        while self._reading or self._open:
            ids = list(islice(self._open, _BATCH))
            if monotonic() >= next_sweep:
                ids, next_sweep = list(self._open), monotonic() + _SWEEP_SECONDS
            found = 0
            for start in range(0, len(ids), _BATCH):
                found += await self._report(ids[start : start + _BATCH])
            if found < _BATCH // 2 and (self._reading or self._open):
                # The more are open, the more a look costs and the less its delay matters.
                await asyncio.sleep(max(_SHORTEST_PAUSE, min(len(self._open), _BATCH) / 20_000))
                if found or await set_within(self._added, pause):
                    pause = _SHORTEST_PAUSE
                else:
                    pause = min(pause * 2, _LONGEST_PAUSE)

    async def _report(self, ids: list[UUID]) -> int:
        ended = await self._database.insist(outcomes.ended, ids)
        lines = {each.id: self._open.pop(each.id) for each in ended}
        failed = [each for each in ended if each.status != Status.SUCCEEDED]
        if failed:
            await self._emit([_failure(line, each) for each in failed for line in lines[each.id]])
        succeeded = [each for each in ended if each.status == Status.SUCCEEDED]
        async for page in self._pages(succeeded):
            events: list[Event] = []
            for each, items, is_last in page:
                for repeat, line in enumerate(lines[each.id]):
                    if repeat:  # One large result under many lines must not be built at once.
                        await self._emit(events)
                        events = []
                    events += _results(line, each, items, is_last)
            await self._emit(events)
        self._open_lines -= sum(map(len, lines.values()))
        self._room.set()
        return len(ended)

    async def _pages(
        self, succeeded: list[outcomes.Ended]
    ) -> AsyncIterator[list[tuple[outcomes.Ended, list[bytes], bool]]]:
        """Each execution with its next items, and whether they are its last."""
        if (kind := self._kind) is None:
            if succeeded:
                yield [(each, [], True) for each in succeeded]
            return
        starts = [(each.id, kind, -1, 0) for each in succeeded]
        while starts:
            pages = await self._database.insist(checkpoints.pages, starts, kind, _PAGE)
            if len(pages) > 1 and not pages[-1][1]:
                pages.pop()  # It starts the next page, so that only a large result is split.
            yield [
                (each, [item.payload for item in kept if item.kind == kind], is_last)
                for each, (kept, is_last) in zip(succeeded, pages, strict=False)
            ]
            kept, is_last = pages[-1]
            done = len(pages) - (not is_last)
            succeeded, starts = succeeded[done:], starts[done:]
            if not is_last:
                starts[0] = (starts[0][0], kept[-1].kind, kept[-1].step, kept[-1].position)


def _acknowledgement(line: int, answer: Submitted | TpfError) -> Event:
    if isinstance(answer, Submitted):
        return Event("accepted", line, str(answer.execution_id), answer.duplicate)
    return Event("error", line, code=answer.code, message=str(answer))


def _results(line: int, ended: outcomes.Ended, items: list[bytes], is_last: bool) -> list[Event]:
    name, events = str(ended.id), []
    for part in portions(list(map(len, items))):
        more = not is_last or part.stop < len(items)
        count = 0 if more else ended.rejected
        events.append(Event("result", line, name, items=items[part], more=more, count=count))
    return events


def _failure(line: int, ended: outcomes.Ended) -> Event:
    code, message = ended.error_code or ended.status, ended.error_message
    if code is None:
        code, message = "PRUNED", "This input ran before, and its result is no longer kept."
    elif ended.status == Status.CANCELLED and code != "DROPPED":
        code, message = Status.CANCELLED, "The execution was cancelled."
    elif ended.first_reason:
        message = f"{message}. The first reason: {ended.first_reason}"
    return Event("error", line, str(ended.id), code=code, message=message or code)
