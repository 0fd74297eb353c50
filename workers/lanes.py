"""The threads that run executions, and how many of them there should be.

Quick executions run back to back on one thread, which costs no hop each. Threads are added while
the running executions wait on something, or take long, so that they hold up no others.
"""

import threading
import time
from collections import deque
from collections.abc import Callable

from tpf.flow.bridges import threads
from tpf.runtime.execution import Run

TICK = 0.02
_MOST = 64
_LARGEST_BACKLOG = 600
_BACKLOG_SECONDS = 0.2
_BATCH = 400
_GATHER_SECONDS = 0.2
_QUICK = 4
"""Starts per lane in one tick, past which more lanes would only contend."""
_STARVED_SECONDS, _MOST_STARVED = 0.25, 4.0
"""How long lanes that compute may start nothing before one is added. It doubles with each lane,
since they share the interpreter with everything else in the process."""


class Lanes:
    def __init__(self, on_idle: Callable[[], object]) -> None:
        self.waiting: deque[Run] = deque()
        self._finished: deque[Run] = deque()
        self.busy = 0
        self._on_idle = on_idle
        self._allowed = 1
        self._rate = 0.0
        self._starts = 0
        self._lock = threading.Lock()
        self._measured = (time.monotonic(), time.process_time(), 0)
        self._last_start = self._collected = self._measured[0]

    def room(self) -> int:
        """How many more executions are worth claiming: what will start within a moment."""
        backlog = min(int(self._rate * _BACKLOG_SECONDS), _LARGEST_BACKLOG)
        if len(self.waiting) > backlog // 2:
            return 0
        return max(0, self._allowed - self.busy) + backlog - len(self.waiting)

    def collect(self) -> list[Run]:
        """The executions whose steps have ended. While quick ones keep coming they are left to
        gather, since each batch costs as much as dozens of them."""
        now = time.monotonic()
        gathering = self.waiting and self._rate * TICK > _QUICK and len(self._finished) < _BATCH
        if gathering and now - self._collected < _GATHER_SECONDS:
            return []
        self._collected = now
        return [self._finished.popleft() for _ in range(len(self._finished))]

    def fill(self) -> None:
        with self._lock:
            for _ in range(min(self._allowed - self.busy, len(self.waiting))):
                self.busy += 1
                threads.submit(self._work)

    def start_apart(self, run: Run) -> None:
        """Starts it now, however many lanes are taken."""

        def work() -> None:
            run.work()
            self._finished.append(run)
            self._on_idle()

        threads.submit(work)

    def adjust(self, more_queued: bool) -> None:
        now, cpu = time.monotonic(), time.process_time()
        then, cpu_then, starts_then = self._measured
        if now - then < TICK:
            return
        self._measured = (now, cpu, self._starts)
        starts = self._starts - starts_then
        self._rate += (starts / (now - then) - self._rate) * min(1, (now - then) / (3 * TICK))
        if starts:
            self._last_start = now
        if not more_queued and not self.waiting:
            self._allowed = min(self.busy + 1, _MOST)
        elif self._rate * TICK > _QUICK * self._allowed:
            self._allowed = max(1, self._allowed // 2)
        elif self.busy >= self._allowed:
            if cpu - cpu_then < (now - then) / 3:
                self._allowed = min(self.busy * 2, _MOST)
            elif now - self._last_start > min(
                _STARVED_SECONDS * 2 ** (self.busy - 1), _MOST_STARVED
            ):
                self._allowed = min(self.busy + 1, _MOST)

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self.waiting or self.busy > self._allowed:
                    self.busy -= 1
                    break
                run = self.waiting.popleft()
                self._starts += 1
            run.work()
            self._finished.append(run)
        self._on_idle()

    def take_back(self, keep: int = 0) -> list[Run]:
        """Removes executions that have not started, the latest first."""
        with self._lock:
            return [self.waiting.pop() for _ in range(len(self.waiting) - keep)]
