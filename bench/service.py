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
        await reach(before + executions, self.passed)
        seconds = time.perf_counter() - start
        assert await self.succeeded() == before + executions
        return seconds

    async def passed(self):
        """How many executions precede the oldest unfinished one. Counting them would take a
        noticeable share of the machine."""
        passed, failed = await self.connection.fetchrow(
            """SELECT coalesce(min(oldest) - 1,
                    (SELECT arrival FROM tpf.executions ORDER BY id DESC LIMIT 1), 0),
                bool_or(status = 'FAILED' AND oldest IS NOT NULL)
            FROM (SELECT status, (SELECT min(arrival) FROM tpf.executions e
                WHERE pipeline_id = 1 AND e.status = s.status AND e.status <> 'SUCCEEDED') AS oldest
                FROM unnest($1::text[]) s(status)) each_status""",
            ["QUEUED", "RUNNING", "WAITING_EXTERNAL", "WAIT_RETRY", "FAILED"],
        )
        if failed or any(process.poll() is not None for process in self.processes.values()):
            await self.succeeded()
        return passed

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
