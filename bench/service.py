"""Runs a pipeline of bench/pipelines/ under `tpf serve`, as a user would."""

import os
import shutil
import time
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import asyncpg

from bench.rig import arrive, reach
from tests.support.machine import free_port
from tests.support.project import Project


@dataclass(frozen=True)
class Service:
    project: Project
    connection: asyncpg.Connection
    processes: dict

    async def time_batch(self, executions):
        """Seconds from the request to list staged/ to the last success."""
        before = await self.succeeded()
        arrive(self.project.root)
        start = time.perf_counter()
        await self.connection.execute("NOTIFY tpf, 'poll:bench'")
        await reach(before + executions, self.succeeded)
        return time.perf_counter() - start

    async def succeeded(self):
        done, failed = await self.connection.fetchrow(
            "SELECT count(*) FILTER (WHERE status = 'SUCCEEDED'),"
            " count(*) FILTER (WHERE status = 'FAILED') FROM tpf.executions"
        )
        if failed or any(process.poll() is not None for process in self.processes.values()):
            raise RuntimeError(f"tpf failed:\n{self.project.transcript()}")
        return done


@asynccontextmanager
async def serving(pipeline, root, url):
    """Yields once the workers are up, and the poller has shown it is by admitting inbox/."""
    shutil.copytree(Path(__file__).parent / "pipelines" / pipeline, root, dirs_exist_ok=True)
    project = Project(root, url)
    async with AsyncExitStack() as stack:
        stack.callback(project.close)
        processes = {
            role: project.start("serve", "pipeline.yaml", "--roles", role, "--port", free_port())
            for role in ("worker", "poller")
        }
        processes["worker"].wait_for_log("worker.ready", count=os.cpu_count())
        connection = await asyncpg.connect(url)
        stack.push_async_callback(connection.close)
        service = Service(project, connection, processes)
        await reach(len(project.files("inbox")), service.succeeded, timeout=60)
        yield service
