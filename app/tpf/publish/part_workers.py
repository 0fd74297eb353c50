"""The part workers of one execution: threads that each do their tasks in order."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


class PartWorkers:
    """Only one thread hands out tasks. It learns of a task's error at a later call."""

    __slots__ = ("_count", "_pending", "_threads")

    def __init__(self, count: int) -> None:
        self._count = count
        self._threads: dict[int, ThreadPoolExecutor] = {}
        self._pending: deque[Future[None]] = deque()

    def hand(self, lane: int, task: Callable[..., None], *arguments: Any) -> None:
        """Waits while the workers are behind, which is what holds the steps back."""
        pending = self._pending
        while pending and (len(pending) >= 2 * self._count or pending[0].done()):
            pending.popleft().result()
        lane %= self._count
        if lane not in self._threads:
            self._threads[lane] = ThreadPoolExecutor(1, "tpf-part")
        pending.append(self._threads[lane].submit(task, *arguments))

    def drain(self) -> None:
        while self._pending:
            self._pending.popleft().result()

    def close(self) -> None:
        """Drops the tasks that have not begun, and waits for the others."""
        for thread in self._threads.values():
            thread.shutdown(cancel_futures=True)
