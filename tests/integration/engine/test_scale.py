"""What one piece of work costs does not grow with the work around it."""

import asyncio
import json
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.toy import ask, numbers
from tpf.model.interaction import Reply
from tpf.store import dispatch, units
from tpf.store.database import connect

OUTSIDE = {"transport": {"type": "interaction-api"}, "step": {"output": "steps.Reply"}}
_ENTRIES_READ = """SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid))
    FROM pg_stat_user_indexes WHERE relname IN ('units', 'interactions')"""


@pytest.fixture
def reads(monkeypatch):
    """How many index entries each look for requests to send has read."""
    found, real = [], dispatch.dispatch

    async def counting(tx, *arguments):
        before = await tx.fetchval(_ENTRIES_READ)
        result = await real(tx, *arguments)
        found.append(await tx.fetchval(_ENTRIES_READ) - before)
        return result

    monkeypatch.setattr(dispatch, "dispatch", counting)
    return found


@contextmanager
def transaction(pipeline, operation):
    """Keeps one open around the block."""
    database = pipeline.node.database
    holder = database.start(connect(database.url)).result()
    try:
        database.start(holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")).result()
        database.start(operation(holder)).result()
        yield
    finally:
        database.start(holder.close()).result()


def put_many(pipeline, count):
    for number in range(count):
        pipeline.put(f"many-{number}", f"m{number}")


def test_sending_does_not_reread_what_an_old_transaction_keeps_from_vacuum(toy, reads):
    pipeline = toy("parse", ask(maxInFlight=50))
    pipeline.put("a", numbers(1500))
    with transaction(pipeline, lambda tx: tx.execute("SELECT 1")):
        assert [execution.status for execution in pipeline.run()] == ["SUCCEEDED"]
    assert max(reads) < 1000


def test_an_ordinary_run_never_needs_its_step_to_itself(toy):
    pipeline = toy("parse", ask(**OUTSIDE))
    pipeline.put("a", "1")
    pipeline.poll()
    with ExitStack() as outer, transaction(pipeline, lambda tx: units.share_gate(tx, 1)):
        wait = outer.enter_context(pipeline.working())
        wait(timeout=10)
        pipeline.answer(*pipeline.pending(), {"id": "1"})
        wait(timeout=10)
    assert [execution.status for execution in pipeline.executions()] == ["SUCCEEDED"]


def test_a_reply_that_commits_while_its_execution_parks_wakes_it(project, toy, monkeypatch):
    pipeline, park = toy("parse", ask(**OUTSIDE)), units.park

    async def racing(tx, claim, unit, totals):
        other = await connect(project.database_url)
        while not (key := await other.fetchval("SELECT key FROM tpf.interactions WHERE sends > 0")):
            await asyncio.sleep(0.01)
        async with other.transaction():
            await dispatch.settle(other, unit.gate_id, [Reply(key, b'{"id": "1"}')])
            parking = asyncio.create_task(park(tx, claim, unit, totals))
            await asyncio.wait([parking], timeout=0.3)
        await other.close()
        await parking

    monkeypatch.setattr(units, "park", racing)
    pipeline.put("a", "1")
    assert [execution.status for execution in pipeline.run(timeout=10)] == ["SUCCEEDED"]


def test_a_wide_window_is_not_counted_at_every_send(toy, reads):
    pipeline = toy("parse", ask(maxInFlight=10_000, **OUTSIDE))
    put_many(pipeline, 100)
    pipeline.run()
    reads.clear()
    pipeline.put("a", "1")
    pipeline.run()
    assert len(pipeline.pending()) == 101
    assert max(reads) < 100


def test_a_wide_window_still_closes(toy):
    pipeline = toy("parse", ask(maxInFlight=1200, **OUTSIDE))
    pipeline.put("a", numbers(1300))
    pipeline.run()
    assert len(pipeline.pending()) == 1200


def test_ended_executions_are_not_looked_at_again_until_they_are_retried(toy, reads):
    pipeline = toy("parse", ask(maxInFlight=1, **OUTSIDE))
    put_many(pipeline, 100)
    cancelled = pipeline.run()
    pipeline.cancel(*cancelled)
    for key in ("a", "b"):
        pipeline.put(key, key)
        with pipeline.working() as wait:
            pipeline.poll()
            wait(pipeline.pending)
            pipeline.answer(*pipeline.pending(), {"id": key})
            wait()
    assert reads[-1] < 50
    with pipeline.working() as wait:
        pipeline.retry(cancelled[-1])
        wait(pipeline.pending)


def test_a_pipeline_that_takes_every_thread_does_not_hold_up_another(project, toy, harness):
    code = """
        def stuck(file: Path) -> Iterator[Row]:
            calls.append(file)
            until("go")
            yield Row(id="1")
    """
    toy("stuck", code=code)
    other = json.loads(project.read("pipeline.yaml").replace('box"\n', 'box-2"\n'))
    other |= {"appName": "other", "steps": [{"name": "parse", "service": "steps.parse"}]}
    other |= {"input": {"from": "inbox"}, "output": {"to": "outbox"}}
    project.write("other.yaml", json.dumps(other))
    both = harness("pipeline.yaml", "other.yaml", real_time=True)
    project.write("inbox-2/.keep", "")
    for number in range(70):
        both.put(f"many-{number}", "", pipeline="toy")
    both.poll()
    with both.working() as wait:
        try:
            wait(lambda: len(both.module(pipeline="toy").calls) >= 64)
            both.put("a", "1", pipeline="other")
            both.poll()
            wait((project / "outbox-2/a.out").exists, timeout=20)
        finally:
            project.write("go", "")
