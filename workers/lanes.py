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
_LARGEST_BACKLOG = 1000
_BACKLOG_SECONDS = 0.1
_STARVED_SECONDS = 0.25


class Lanes:
    def __init__(self, on_idle: Callable[[], object]) -> None:
        self.waiting: deque[Run] = deque()
        self.finished: deque[Run] = deque()
        self.busy = 0
        self._on_idle = on_idle
        self._allowed = 1
        self._rate = 0.0
        self._starts = 0
        self._lock = threading.Lock()
        self._measured = (time.monotonic(), time.process_time(), 0)
        self._last_start = self._measured[0]

    def room(self) -> int:
        """How many more executions are worth claiming: what will start within a moment."""
        backlog = min(int(self._rate * _BACKLOG_SECONDS), _LARGEST_BACKLOG)
        if len(self.waiting) > backlog // 2:
            return 0
        return max(0, self._allowed - self.busy) + backlog - len(self.waiting)

    def fill(self) -> None:
        with self._lock:
            for _ in range(min(self._allowed - self.busy, len(self.waiting))):
                self.busy += 1
                threads.submit(self._work)

    def adjust(self, more_queued: bool) -> None:
        now, cpu = time.monotonic(), time.process_time()
        then, cpu_then, starts_then = self._measured
        if now - then < TICK:
            return
        self._measured = (now, cpu, self._starts)
        starts = self._starts - starts_then
        self._rate = starts / (now - then)
        if starts:
            self._last_start = now
        if not more_queued and not self.waiting:
            self._allowed = min(self.busy + 1, _MOST)
        elif self._rate * TICK > 4 * self._allowed:
            self._allowed = max(1, self._allowed // 2)
        elif self.busy >= self._allowed:
            if cpu - cpu_then < (now - then) / 3:
                self._allowed = min(self.busy * 2, _MOST)
            elif now - self._last_start > _STARVED_SECONDS:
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
            self.finished.append(run)
        self._on_idle()

    def take_back(self, keep: int = 0) -> list[Run]:
        """Removes executions that have not started, the latest first."""
        with self._lock:
            return [self.waiting.pop() for _ in range(len(self.waiting) - keep)]
