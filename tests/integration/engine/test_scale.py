"""What one piece of work costs does not grow with the work around it."""

import json

import pytest

from tests.support.toy import ask, numbers
from tpf.store import dispatch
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


def put_many(pipeline, count):
    for number in range(count):
        pipeline.put(f"many-{number}", f"m{number}")


def test_sending_does_not_reread_what_an_old_transaction_keeps_from_vacuum(project, toy, reads):
    pipeline = toy("parse", ask(maxInFlight=50))
    database = pipeline.node.database
    holder = database.start(connect(project.database_url)).result()
    database.start(holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")).result()
    pipeline.put("a", numbers(1500))
    assert [execution.status for execution in pipeline.run()] == ["SUCCEEDED"]
    database.start(holder.close()).result()
    assert max(reads) < 1000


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
