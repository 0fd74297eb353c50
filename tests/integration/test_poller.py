"""What makes a serving poller look at its source, and what does not."""

import asyncio
from contextlib import aclosing, asynccontextmanager
from datetime import UTC, datetime

import pytest

from tpf.connectors.disk.syscalls import LINUX
from tpf.pipeline.compiler import compile_pipelines
from tpf.settings import Settings
from tpf.store import pipelines, poll_requests
from tpf.store.hints import Hints
from tpf.workers import file_events
from tpf.workers import poller as poller_module
from tpf.workers.node import Node


class Polling:
    def __init__(self, project, node):
        self.project, self.database, self.id = project, node.database, node.pipelines[0].id

    async def admitted(self):
        rows = await self.database.query(lambda tx: tx.fetch("SELECT source_key FROM tpf.ledger"))
        return sorted(row[0] for row in rows)

    async def state(self, expression):
        query = f"SELECT {expression} FROM tpf.pipelines"
        return await self.database.query(lambda tx: tx.fetchval(query))

    async def until(self, look, expected):
        async with asyncio.timeout(30):
            while await look() != expected:
                await asyncio.sleep(0.02)

    async def first_poll(self):
        await self.until(lambda: self.state("polled_at IS NOT NULL"), True)

    async def stays_idle(self):
        self.project.write("inbox/a.txt", "a")
        await asyncio.sleep(0.5)
        assert await self.admitted() == []


@pytest.fixture
def polling(project):
    @asynccontextmanager
    async def start(poll, settle="PT0S", more=""):
        (project / "inbox").mkdir(exist_ok=True)
        file = project.write(
            "pipeline.yaml",
            "appName: p\nsources:\n  inbox:\n    provider: filesystem\n"
            f"    location: {{root: ./inbox}}\n    poll: {{settle: {settle}, {poll}}}\n"
            f"input: {{from: inbox}}\nsteps: []\n{more}",
        )
        settings = Settings(state_dir=project / ".tpf", database_url=project.database_url)
        async with Node.open(settings, compile_pipelines([file])) as node:
            hints = Hints(node.database)
            loops = (hints.listen(), node.pollers()["p"].run(hints))
            tasks = [asyncio.create_task(loop) for loop in loops]
            try:
                yield Polling(project, node)
                assert not any(task.done() for task in tasks)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)

    return start


async def test_it_polls_at_its_interval(polling, project):
    async with polling("interval: PT0.05S, watch: false") as p:
        await p.first_poll()
        project.write("inbox/a.txt", "a")
        await p.until(p.admitted, ["a.txt"])


@pytest.mark.parametrize("linux", sorted({LINUX, False}))
async def test_a_file_event_wakes_it_also_from_a_new_folder(polling, project, monkeypatch, linux):
    monkeypatch.setattr(file_events, "LINUX", linux)
    async with polling("interval: PT1H") as p:
        await p.first_poll()
        project.write("inbox/a.txt", "a")
        await p.until(p.admitted, ["a.txt"])
        await asyncio.sleep(0.4)
        project.write("inbox/new/b.txt", "b")
        await p.until(p.admitted, ["a.txt", "new/b.txt"])
        (project / "inbox/new").rename(project / "inbox/old")
        await p.until(p.admitted, ["a.txt", "new/b.txt", "old/b.txt"])
        project.write("inbox/old/sub/c.txt", "c")
        await p.until(p.admitted, ["a.txt", "new/b.txt", "old/b.txt", "old/sub/c.txt"])


@pytest.mark.skipif(not LINUX, reason="only Linux tells of open writers")
async def test_a_stalled_writers_close_wakes_it(polling, project):
    async with polling("interval: PT1H") as p:
        with (project / "inbox/a.txt").open("wb", buffering=0) as file:
            file.write(b"a")
            await asyncio.sleep(0.5)
            assert await p.admitted() == []
        await p.until(p.admitted, ["a.txt"])


async def test_a_replaced_root_is_watched_again(tmp_path):
    (root := tmp_path / "inbox").mkdir()
    async with aclosing(file_events.arrivals(str(root), 0.01)) as events, asyncio.timeout(30):
        await anext(events)
        root.rename(tmp_path / "earlier")
        root.mkdir()
        await anext(events)
        waiting = asyncio.ensure_future(anext(events))
        assert (await asyncio.wait([waiting], timeout=0.1))[1]
        (root / "a.txt").touch()
        await waiting


async def test_it_comes_back_when_a_file_has_settled(polling, project):
    project.write("inbox/a.txt", "a")
    async with polling("interval: PT1H, watch: false", settle="PT0.2S") as p:
        await p.until(p.admitted, ["a.txt"])


@pytest.mark.parametrize(
    ("poll", "more"),
    [
        ("enabled: false", ""),
        ('schedule: "0 0 29 2 *"', ""),
        ("interval: PT0.05S", "orchestration: {engine: airflow}"),
    ],
)
async def test_some_poll_only_on_request(polling, poll, more):
    async with polling(poll, more=more) as p:
        await p.stays_idle()
        await p.database.run(poll_requests.ask, p.id, "p")
        await p.until(p.admitted, ["a.txt"])


async def test_a_request_whose_hint_is_lost_brings_one_poll(polling, project):
    async with polling("enabled: false") as p:
        project.write("inbox/a.txt", "a")
        await p.database.run(poll_requests.ask, p.id, "nobody listens to this")
        await p.until(p.admitted, ["a.txt"])
        assert await p.state("poll_asked") is False


async def test_a_schedule_is_read_in_its_time_zone(polling, project, monkeypatch):
    class JustBefore(datetime):
        @classmethod
        def now(cls, tz):
            return datetime(2030, 7, 1, 5, 29, 59, 900_000, tzinfo=UTC).astimezone(tz)

    monkeypatch.setattr(poller_module, "datetime", JustBefore)
    async with polling('schedule: "30 7 * * *"') as p:
        await p.stays_idle()
    async with polling('schedule: "30 7 * * *", timezone: Europe/Madrid') as p:
        await p.until(p.admitted, ["a.txt"])


async def test_a_paused_pipeline_is_not_polled_until_it_is_resumed(polling):
    async with polling("interval: PT0.05S") as p:
        await p.database.run(pipelines.set_paused, p.id, True)
        await asyncio.sleep(0.3)
        await p.stays_idle()
        await p.database.run(pipelines.set_paused, p.id, False)
        await p.until(p.admitted, ["a.txt"])


async def test_a_missing_folder_is_recorded_and_outlived(polling, project):
    async with polling("interval: PT0.05S") as p:
        await p.first_poll()
        (project / "inbox").rmdir()
        await p.until(lambda: p.state("poll_error IS NOT NULL"), True)
        project.write("inbox/a.txt", "a")
        await p.until(p.admitted, ["a.txt"])
        await p.until(lambda: p.state("poll_error"), None)
