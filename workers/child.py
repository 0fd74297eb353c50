"""Starts a worker process. It imports little, so that workers can start before the rest loads."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tpf.flow import watchboard


def cores() -> int:
    """How many this process may use, within its container's limit."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(1, min(count or 1, -(-int(quota) // int(period))))
    return count or 1


class Child:
    def __init__(self, files: Sequence[Path], output: int) -> None:
        """`output` is the real standard output; what a step prints goes to standard error."""
        reading, self._orders = os.pipe()
        # Until the worker can drain, a request to stop waits.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGINT))
        try:
            with tempfile.TemporaryFile() as memory:
                memory.write(bytes(watchboard.SIZE))
                memory.flush()
                self.board = watchboard.Watchboard(memory.fileno())
                descriptors = (memory.fileno(), reading)
                self.process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "tpf.workers.process"]
                    + [str(value) for value in (*descriptors, *files)],
                    stdin=subprocess.DEVNULL,
                    stdout=2,
                    pass_fds=(*descriptors, output),
                    env={**os.environ, "TPF_STDOUT_FD": str(output)},
                )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            os.close(reading)

    def instruct(self, orders: object) -> None:
        with suppress(BrokenPipeError), open(self._orders, "wb", closefd=False) as pipe:
            pickle.dump(orders, pipe)

    def close(self) -> None:
        """Kills it, if it still runs."""
        self.process.kill()
        self.process.wait()
        if self._orders >= 0:
            os.close(self._orders)
            self._orders = -1
