"""Staging that a live worker has yet to remove, as when its store was away at the time."""

import asyncio
from collections import deque
from collections.abc import Callable

from tpf.flow.bridges import in_thread
from tpf.model.backoff import LONGEST_OUTAGE_WAIT, backoff
from tpf.telemetry import logs

_MOST = 10_000
_PAUSE = 1.0


class Litter:
    """True while anything is left. What a worker leaves at its end is found by a sweep."""

    def __init__(self, pipeline: str) -> None:
        self._pipeline = pipeline
        self._removals: deque[Callable[[], None]] = deque()
        self._has_overflowed = False

    def __bool__(self) -> bool:
        return bool(self._removals) or self._has_overflowed

    def add(self, removal: Callable[[], None]) -> None:
        """From any thread. `removal` blocks, and is called until it no longer raises."""
        if len(self._removals) < _MOST:
            self._removals.append(removal)
        else:
            self._has_overflowed = True

    async def run(self) -> None:
        """Runs until cancelled."""
        failures = 0
        while True:
            await asyncio.sleep(backoff(_PAUSE, failures, LONGEST_OUTAGE_WAIT))
            try:
                while self._removals:
                    await in_thread(self._removals[0])
                    self._removals.popleft()
                    failures = 0
            except Exception as error:
                self._removals.rotate(-1)
                failures += 1
                logs.warning("staging.left", pipeline=self._pipeline, error=error)
