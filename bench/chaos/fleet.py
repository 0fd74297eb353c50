"""The `tpf serve` processes, each started again whenever it ends, as an orchestrator would."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil

from tests.support.machine import free_port

ROLES = ("api", "poller", "poller", "worker", "worker")


class Server:
    def __init__(self, role, number, folder):
        self.role = role
        self.port = free_port()
        self.process = None
        self._folder = folder
        self._log = folder / "logs" / f"{role}-{number}.log"

    async def keep_running(self, environment):
        files = sorted(path.name for path in self._folder.glob("*.yaml"))
        options = ["--roles", self.role, "--processes", "1", "--port", str(self.port)]
        while True:
            with self._log.open("ab") as log:
                self.process = psutil.Popen(
                    [sys.executable, "-P", "-m", "tpf", "serve", *files, *options],
                    cwd=self._folder,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            try:
                while self.process.poll() is None:
                    await asyncio.sleep(0.05)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(self.process.pid, signal.SIGKILL)
                self.process.wait()
            if (status := self.process.returncode) not in (0, -signal.SIGKILL, -signal.SIGTERM):
                raise RuntimeError(f"The {self.role} ended by itself with {status}: {self._log}")

    def workers(self):
        with suppress(psutil.Error):
            return self.process.children() if self.process else []
        return []

    def everyone(self):
        return [*self.workers(), self.process] if self.process else []


def send(number, processes):
    """Returns whether any of them was there to get the signal."""
    reached = False
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                process.send_signal(number)
                reached = True
    return reached
