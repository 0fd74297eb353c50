"""Gives a step's items to its `MID_STEP_TAP` observers, and drops what they cannot take now."""

import asyncio
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tpf.links.branches import count_handed
from tpf.model.claim import Claim
from tpf.pipeline.plan import HandoffPlan, StepPlan
from tpf.store import backlog, handoffs
from tpf.store.database import Database, Tx
from tpf.store.handoffs import Handed
from tpf.telemetry import metrics

BUFFERED_ITEMS = 1000
BUFFERED_BYTES = 16 << 20
BACKLOG = 10_000
"""The most executions that a tap leaves queued for its observer."""
_FAREWELL_SECONDS = 1


class Taps:
    def __init__(
        self, database: Database, pipeline: str, step: StepPlan, taps: Sequence[HandoffPlan]
    ) -> None:
        self._database = database
        self._pipeline = pipeline
        self._step = step
        self._taps = taps
        self._lock = threading.Lock()
        self._buffer: list[list[Handed]] = []
        """For each item, one entry per tap."""
        self._bytes = 0
        self._filled = asyncio.Event()

    def offer(self, claim: Claim, position: int, origin: int, item: Any) -> None:
        """From any thread. Never waits for the database, and never raises."""
        if len(self._buffer) >= BUFFERED_ITEMS or self._bytes >= BUFFERED_BYTES:
            return self._drop(self._taps, 1, "overflow")
        place, encode = (claim.id, self._step.name, position, origin), self._step.gives.encode_for
        try:
            entry = [Handed(*place, t.policy, encode(item, tagged=t.tagged)) for t in self._taps]
        except Exception:
            return self._drop(self._taps, 1, "invalid")
        with self._lock:
            self._buffer.append(entry)
            self._bytes += sum(len(handed.body) for handed in entry)
            if len(self._buffer) == 1:
                self._database.loop.call_soon_threadsafe(self._filled.set)
        return None

    async def run(self) -> None:
        try:
            while await self._filled.wait():
                self._filled.clear()
                await self._flush()
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._flush(), _FAREWELL_SECONDS)

    async def _flush(self) -> None:
        with self._lock:
            entries, self._buffer, self._bytes = self._buffer, [], 0
        if not entries:
            return
        taken, reason = [0] * len(self._taps), "outage"
        try:
            with suppress(Exception):
                taken, reason = await self._database.run(self._admit, entries), "backlog"
        finally:
            for tap, count in zip(self._taps, taken, strict=True):
                count_handed(self._pipeline, self._step.name, tap.pipeline, count)
                self._drop([tap], len(entries) - count, reason)

    async def _admit(self, tx: Tx, entries: list[list[Handed]]) -> list[int]:
        items = {}
        for tap, handed in zip(self._taps, zip(*entries, strict=True), strict=True):
            receiver = await handoffs.receiver_id(tx, tap.pipeline)
            room = BACKLOG - await backlog.size(tx, receiver, BACKLOG)
            items[tap.pipeline] = handed[:room]
        await handoffs.admit(tx, items)
        return [len(handed) for handed in items.values()]

    def _drop(self, taps: Sequence[HandoffPlan], count: int, reason: str) -> None:
        labels = {"pipeline": self._pipeline, "step": self._step.name}
        for tap in taps:
            metrics.count("tap_dropped", count, **labels, target=tap.pipeline, reason=reason)
