"""Starts a worker process. It imports little, so that workers can start before the rest loads."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from tpf.flow import watchboard


def cores() -> int:
    """How many this process may use, within its container's limit."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(1, min(count or 1, -(-int(quota) // int(period))))
    return count or 1


class Forked:
    """What the supervisor uses of `subprocess.Popen`, for a copy of this process."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.returncode: int | None = None
        self._waiting = threading.Lock()

    def wait(self) -> int:
        with self._waiting:
            if self.returncode is None:
                self.returncode = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.returncode

    def terminate(self, number: int = signal.SIGTERM) -> None:
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self) -> None:
        self.terminate(signal.SIGKILL)


Process = Forked | subprocess.Popen[bytes]


class Child:
    _open: ClassVar[set[int]] = set()
    """The supervisor's ends of the pipes. A worker ends when its own is closed."""

    def __init__(self, files: Sequence[Path], output: int, *, fork: bool = False) -> None:
        """`output` is the real standard output; what a step prints goes to standard error.

        `fork` spares loading tpf again. It is safe only before any thread or user's code has run.
        """
        reading, self._orders = os.pipe()
        self._open.add(self._orders)
        # Until the worker can drain, a request to stop waits.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGINT))
        try:
            with tempfile.TemporaryFile() as memory:
                memory.write(bytes(watchboard.SIZE))
                memory.flush()
                self.board = watchboard.Watchboard(memory.fileno())
                start = self._fork if fork else self._spawn
                self.process = start(memory.fileno(), reading, output, files)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            os.close(reading)

    @staticmethod
    def _spawn(board: int, orders: int, output: int, files: Sequence[Path]) -> Process:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "tpf.workers.process", *map(str, (board, orders, *files))],
            stdin=subprocess.DEVNULL,
            stdout=2,
            pass_fds=(board, orders, output),
            env={**os.environ, "TPF_STDOUT_FD": str(output)},
        )

    def _fork(self, board: int, orders: int, output: int, files: Sequence[Path]) -> Process:
        from tpf.workers import process

        sys.stdout.flush()
        if pid := os.fork():
            return Forked(pid)
        try:
            for descriptor in self._open:
                os.close(descriptor)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(2, 1)
            os.environ["TPF_STDOUT_FD"] = str(output)
            process.main(board, orders, files)
        finally:
            os._exit(1)

    def instruct(self, orders: object) -> None:
        with suppress(BrokenPipeError), open(self._orders, "wb", closefd=False) as pipe:
            pickle.dump(orders, pipe)

    def close(self) -> None:
        """Kills it, if it still runs."""
        self.process.kill()
        self.process.wait()
        if self._orders >= 0:
            self._open.discard(self._orders)
            os.close(self._orders)
            self._orders = -1
