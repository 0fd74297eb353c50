"""Runs pipelines of bench/pipelines/ under `tpf serve`, as a user would."""

import os
import re
import shutil
import time
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID

import asyncpg
import psutil

from bench.rig import arrive, reach
from tests.support.machine import free_port
from tests.support.project import Project
from tpf.store.ids import new_id

PIPELINES = Path(__file__).parent / "pipelines"
_FIRST_ID = UUID(int=0)


@dataclass(frozen=True)
class Service:
    project: Project
    connection: asyncpg.Connection
    processes: dict

    async def time_batch(self, executions, pipeline=None, batch="batch"):
        """Seconds from the request to list staged/ to the last success. Where there are several
        pipelines, each has a folder of its name. No other may admit anything meanwhile."""
        ask, name, since = self.connection.fetchval, pipeline or "bench", new_id()
        pipeline_id = await ask("SELECT id FROM tpf.pipelines WHERE name = $1", name)
        before = passed = await ask("SELECT last_value - (NOT is_called)::int FROM tpf.arrivals")

        async def progress():
            nonlocal passed
            passed = await self._passed(pipeline_id, passed, since)
            return passed - before

        arrive(self.project / (pipeline or ""), batch)
        start = time.perf_counter()
        await self.connection.execute(f"NOTIFY tpf, 'poll:{name}'")
        # Batches end in leaps, so the pace says little of when the last one will.
        await reach(executions, progress, longest_pause=0.02)
        seconds = time.perf_counter() - start
        assert await self.succeeded(since) == executions
        return seconds

    async def _passed(self, pipeline_id, after, since):
        """The arrival before the oldest unfinished one. Counting executions would take a
        noticeable share of the machine."""
        passed, failed = await self.connection.fetchrow(
            """SELECT coalesce(min(oldest) - 1, greatest($2, (SELECT arrival FROM tpf.executions
                    WHERE pipeline_id >= $1 AND pipeline_id < $1 + 1
                    ORDER BY pipeline_id DESC, id DESC LIMIT 1))),
                bool_or(status = 'FAILED' AND oldest IS NOT NULL)
            FROM (SELECT status, (SELECT min(arrival) FROM tpf.executions e
                WHERE pipeline_id = $1 AND e.status = s.status AND e.status <> 'SUCCEEDED'
                    AND arrival > $2) AS oldest
                FROM unnest($3::text[]) s(status)) each_status""",
            pipeline_id,
            after,
            ["QUEUED", "RUNNING", "WAITING_EXTERNAL", "WAIT_RETRY", "FAILED"],
        )
        if failed or any(process.poll() is not None for process in self.processes.values()):
            await self.succeeded(since)
        return passed

    def peaks_mb(self):
        """By role, the largest resident set that any of its processes has had. Linux only."""
        return {
            role: max(map(_peak_mb, [top, *top.children(recursive=True)]))
            for role, process in self.processes.items()
            for top in [psutil.Process(process.pid)]
        }

    async def succeeded(self, since=_FIRST_ID):
        done, failed = await self.connection.fetchrow(
            "SELECT count(*) FILTER (WHERE status = 'SUCCEEDED'),"
            " count(*) FILTER (WHERE status = 'FAILED') FROM tpf.executions WHERE id > $1",
            since,
        )
        if failed or any(process.poll() is not None for process in self.processes.values()):
            raise RuntimeError(f"tpf failed:\n{self.project.transcript()}")
        return done


def _peak_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024 / 1e6


def serving(pipeline, root, url):
    shutil.copytree(PIPELINES / pipeline, root, dirs_exist_ok=True)
    return running(root, url, [""])


@asynccontextmanager
async def running(root, url, folders, workers=None):
    """Yields once the workers are up, and the poller has shown it is by admitting each inbox/."""
    project, workers = Project(root, url), workers or os.cpu_count()
    serve = ("serve", *(Path(folder, "pipeline.yaml") for folder in folders))
    async with AsyncExitStack() as stack:
        stack.callback(project.close)
        processes = {
            role: project.start(*serve, "--roles", role, "--port", free_port(), *options)
            for role, options in {"worker": ("--processes", workers), "poller": ()}.items()
        }
        processes["worker"].wait_for_log("worker.ready", count=workers)
        connection = await asyncpg.connect(url)
        stack.push_async_callback(connection.close)
        service = Service(project, connection, processes)
        ready = sum(len(project.files(Path(folder, "inbox"))) for folder in folders)
        await reach(ready, service.succeeded, timeout=60)
        yield service
