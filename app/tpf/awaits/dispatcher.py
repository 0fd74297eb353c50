"""Sends one await step's stored requests, and stores what comes back."""

import asyncio
import time
from collections import deque
from uuid import UUID

from tpf.awaits.pulse import Pulse
from tpf.model.errors import Outage
from tpf.model.interaction import Outcome, Reply, Unsent
from tpf.store import dispatch
from tpf.store.database import Database
from tpf.store.hints import Hints, set_within
from tpf.telemetry import logs, metrics
from tpf.transports.protocol import Transport

_BATCH = 500
_REWIND_SECONDS = 60
"""How often all deadlines are looked at, in case the database's clock was set back."""


class Dispatcher:
    def __init__(
        self,
        database: Database,
        hints: Hints,
        worker_id: UUID,
        gate_id: int,
        limits: dispatch.Limits,
        transport: Transport,
        labels: dict[str, str],
    ) -> None:
        self.pulse = Pulse()
        self._database = database
        self._interval = hints.interval
        self._worker_id = worker_id
        self._gate_id = gate_id
        self._limits = limits
        self._transport = transport
        self._labels = labels
        self._wake = asyncio.Event()
        self._stopping = False
        self._sending: dict[UUID, float] = {}
        """The deadline of each request whose outcome is not stored yet."""
        self._reported: deque[Outcome] = deque()
        self._collecting = False
        self._has_reports = asyncio.Event()
        self._deadlines_since = self._next_expiry = self._next_rewind = 0.0
        hints.on(f"gate:{gate_id}", self._changed)

    def wake(self) -> None:
        """From any thread."""
        self._database.loop.call_soon_threadsafe(self._wake.set)

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    async def run(self) -> None:
        """Returns after `stop`, once every request that can still be answered in time has been."""
        async with asyncio.TaskGroup() as tasks:
            storing = tasks.create_task(self._store_reports())
            await self._send_until_stopped()
            while self._in_time():
                await set_within(self._wake, 0.1)
            storing.cancel()
        await self._transport.close()

    async def _send_until_stopped(self) -> None:
        unsure = False
        while not self._stopping:
            try:
                if unsure:
                    await self._database.run(
                        dispatch.resend_unknown, self._gate_id, self._worker_id, list(self._sending)
                    )
                unsure = False
                if time.monotonic() >= self._next_expiry:
                    await self._expire()
                wait = min(await self._dispatch(), max(self._next_expiry - time.monotonic(), 0.002))
            except Outage:
                unsure, wait = True, self._interval
            if wait > 0:
                await set_within(self._wake, min(wait, self._interval))

    def _changed(self) -> None:
        self._wake.set()
        self.pulse.beat()

    def _in_time(self) -> int:
        now = time.time()
        return sum(deadline > now for deadline in self._sending.values())

    async def _expire(self) -> None:
        if time.monotonic() >= self._next_rewind:
            self._deadlines_since, self._next_rewind = 0, time.monotonic() + _REWIND_SECONDS
        found = await self._database.run(
            dispatch.expire, self._gate_id, self._deadlines_since, self._interval
        )
        self._deadlines_since, self._next_expiry = found.since, time.monotonic() + found.wait
        if found.timed_out:
            metrics.count("await_request_timed_out", found.timed_out, **self._labels)
            metrics.count("await_resume_released", found.released, **self._labels)
            self.pulse.beat()

    async def _dispatch(self) -> float:
        """Returns how long to wait for a hint before the next look."""
        self._wake.clear()
        capacity = self._transport.capacity - len(self._sending)
        if capacity <= 0:
            # A call that hangs past its deadline must not hold its place for ever.
            capacity = self._transport.capacity - self._in_time()
        if (capacity := min(capacity, _BATCH)) <= 0:
            return self._interval
        found = await self._database.run(
            dispatch.dispatch, self._gate_id, self._worker_id, self._limits, capacity
        )
        if found.requests:
            self._sending.update((request.key, request.deadline) for request in found.requests)
            self._transport.send(found.requests, self._report)
            metrics.count("await_request_sent", len(found.requests), **self._labels)
            self._next_expiry = min(self._next_expiry, time.monotonic() + self._limits.timeout)
        if found.released:
            metrics.count("await_resume_released", found.released, **self._labels)
        if len(found.requests) == capacity:
            return 0
        return self._interval if found.wait is None else max(found.wait, 0.002)

    def _report(self, outcome: Outcome) -> None:
        self._reported.append(outcome)
        if not self._collecting:
            self._collecting = True
            self._database.loop.call_soon_threadsafe(self._has_reports.set)

    async def _store_reports(self) -> None:
        while await self._has_reports.wait():
            self._has_reports.clear()
            self._collecting = False
            if outcomes := [self._reported.popleft() for _ in range(len(self._reported))]:
                await self._store(outcomes)

    async def _store(self, outcomes: list[Outcome]) -> None:
        settled = await self._database.insist(dispatch.settle, self._gate_id, outcomes)
        for outcome in outcomes:
            self._sending.pop(outcome.key, None)
        self._changed()
        replies = sum(type(outcome) is Reply for outcome in outcomes)
        count_settled(settled, replies, self._labels)
        if failed := [outcome for outcome in outcomes if type(outcome) is Unsent]:
            metrics.count("await_send_failed", len(failed), **self._labels)
            logs.warning(
                "request.failed",
                **self._labels,
                count=len(failed),
                interaction_id=str(failed[0].key),
                # A function's message may quote the request, so it is the private kind of field.
                **{
                    "error" if self._labels["transport"] == "function" else "reason": failed[
                        0
                    ].error
                },
            )


def count_settled(settled: dispatch.Settled, replies: int, labels: dict[str, str]) -> None:
    late = sum(stored.late for stored in settled.stored)
    metrics.count("await_completion_dropped", late, reason="late", **labels)
    duplicates = replies - len(settled.stored)
    metrics.count("await_completion_dropped", duplicates, reason="duplicate", **labels)
    metrics.count("await_resume_released", settled.released, **labels)
