"""Pulling a pipeline's checkpoint items."""

import asyncio
import json

import pytest

from tests.support.linked import to
from tests.support.machine import wait_until
from tests.support.toy import numbers, step
from tpf.pipeline.handoffs import checkpoint_kinds
from tpf.store import checkpoints
from tpf.store.checkpoints import Cursor

NO_TARGET = {"output": None, "publish": None}
START = Cursor()


def pull(h, name=None, cursor=START, limit=4):
    """The ids of everything after the cursor, and the cursor after that."""
    [pipeline], found = h.node.pipelines, []
    kind = checkpoint_kinds(pipeline.plan)[name]
    while page := h.node.database.call(checkpoints.read, pipeline.id, kind, cursor, limit):
        assert len(page) <= limit
        found += [json.loads(item.payload)["id"] for item in page]
        cursor = page[-1].cursor
    return " ".join(found), cursor


@pytest.mark.parametrize("name", [None, "echo"])
def test_an_old_execution_that_succeeds_late_is_neither_missed_nor_read_early(
    linked, project, name
):
    h = linked("parse", step("echo", checkpoint=True), "child", **NO_TARGET)
    refusal = project.write("refuse-9", "")
    h.put("a", numbers(9))
    [failed] = h.run()
    h.put("b", "10 11 12 13 14")
    h.run()
    found, cursor = pull(h, name)
    assert found == "10 11 12 13 14"

    refusal.unlink()
    h.retry(failed)
    found, cursor = pull(h, name, cursor)
    assert found == numbers(9)
    assert pull(h, name, cursor)[0] == ""


def test_a_slow_commit_is_not_overtaken(linked, project):
    h = linked("parse", **NO_TARGET)
    h.put("a", "1")
    h.put("b", "2")
    slow, quick = h.run()
    project.sql("DELETE FROM tpf.checkpoints")
    database, pipeline_id = h.node.database, h.node.pipelines[0].id
    numbered, may_commit = asyncio.Event(), asyncio.Event()

    async def linger(tx):
        await checkpoints.append(tx, [slow.id], pipeline_id=pipeline_id)
        numbered.set()
        await may_commit.wait()

    first = database.start(database.run(linger))
    database.start(numbered.wait()).result()
    second = database.start(database.run(checkpoints.append, [quick.id], pipeline_id=pipeline_id))
    waiting = """SELECT 1 FROM pg_stat_activity
        WHERE datname = current_database() AND wait_event = 'advisory'"""
    wait_until(lambda: second.done() or project.sql(waiting))
    early, cursor = pull(h)
    database.loop.call_soon_threadsafe(may_commit.set)
    first.result(), second.result()
    assert sorted(f"{early} {pull(h, None, cursor)[0]}".split()) == ["1", "2"]


def test_published_items_are_stored_again_only_when_asked_for(linked, project):
    h = linked("parse", to("echo"))
    h.put("a", numbers(3))
    h.run()
    assert project.sql("SELECT 1 FROM tpf.items UNION SELECT 1 FROM tpf.checkpoints") == []

    h = linked("parse", step("echo", checkpoint=True))
    h.put("b", "4 5")
    h.run()
    assert pull(h)[0] == "4 5"


def test_a_page_of_large_items_is_cut_short(linked, monkeypatch):
    monkeypatch.setattr(checkpoints, "_PAGE_BYTES", 10)
    h = linked("parse", to("echo", absent="CHECKPOINT_ONLY"))
    h.put("a", numbers(3))
    h.run()
    read = (checkpoints.read, h.node.pipelines[0].id, "checkpoint:echo", START, 100)
    assert len(h.node.database.call(*read)) == 1
    assert pull(h)[0] == numbers(3)


def test_a_cursor_moves_past_executions_that_gave_nothing(linked, api):
    h = linked("parse", **NO_TARGET)
    client = api(h)

    def read(cursor=""):
        return client.get("/api/pipelines/toy/checkpoints", params={"cursor": cursor}).json()

    first = read()
    h.put("a", "")
    h.run()
    second = read(first["next"])
    assert (second["data"], second["next"] == first["next"]) == ([], False)
    h.put("b", "1")
    h.run()
    assert [each["item"]["id"] for each in read(second["next"])["data"]] == ["1"]
