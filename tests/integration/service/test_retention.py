"""What pruning removes, and what it must keep."""

import os

import pytest

from tests.support.api import write_approvals
from tpf.store import retention
from tpf.testing.background import finish
from tpf.workers.janitor import Janitor


@pytest.fixture
def approvals(project, harness):
    def start(**options):
        write_approvals(project, **options)
        return harness()

    return start


def prune(h, seconds=0):
    finish(Janitor(h.node.database, h.node.pipelines, seconds).tidy(60))


def grant_all(h):
    h.run()
    for request in (pending := h.pending()):
        h.answer(request, {"id": request.payload.id, "granted": request.payload.amount})
    h.run()
    return [request.payload.id for request in pending]


def counts(project, *tables):
    return [project.sql(f"SELECT count(*) FROM tpf.{table}")[0][0] for table in tables]


def test_a_pruned_file_that_is_still_there_does_not_run_again(project, approvals, monkeypatch):
    monkeypatch.setattr(retention, "_ROWS", 2)
    monkeypatch.setattr(retention, "_LOOKED_AT", 1)
    h = approvals(idempotency="{scope: execution}")
    h.put("bad.csv", "id,amount\nx,oops\n")
    h.run()
    file = h.put("a.csv", "id,amount\n1,1\n2,-1\n3,-1\n4,-1\n5,-1\n6,1\n")
    grant_all(h)
    prune(h, 3600)
    assert len(h.executions()) == 2
    prune(h)
    assert [e.status for e in h.executions()] == ["FAILED"]
    assert counts(project, "items", "unit_chunks", "interactions", "pruned_units") == [0] * 4
    assert counts(project, "ledger WHERE outcome = 'SUCCEEDED'", "publications") == [1, 1]
    os.utime(file, (1e9, 1e9))
    assert h.run() == []


def test_a_keyed_reply_outlives_its_execution(project, approvals):
    h = approvals()
    h.put("a.csv", "id,amount\n1,1\n")
    grant_all(h)
    prune(h)
    h.put("a.csv", "id,amount\n1,1\n2,2\n")
    assert grant_all(h) == ["2"]
    assert h.outputs() == {"a.csv": b"id,granted\n1,1\n2,2\n"}
    prune(h)
    assert counts(project, "executions", "publications", "interactions") == [0, 1, 2]


def test_a_cancelled_execution_leaves_only_what_was_sent(project, approvals):
    h = approvals(more="maxInFlight: 1")
    h.put("a.csv", "id,amount\n1,1\n2,2\n")
    h.cancel(*h.run())
    prune(h)
    assert [tuple(row) for row in project.sql("SELECT sends FROM tpf.interactions")] == [(1,)]


def test_an_expired_reply_stays_while_another_unit_lists_it(project, approvals):
    h = approvals(idempotency="{fields: [id], keepFor: P1D}")
    h.put("a.csv", "id,amount\n1,1\n9,9\n")
    grant_all(h)
    h.put("b.csv", "id,amount\n1,1\n2,2\n")
    h.run()
    prune(h)
    assert counts(project, "executions", "interactions") == [1, 3]
    project.sql("UPDATE tpf.interactions SET answered_at = answered_at - interval '2 days'")
    project.sql("UPDATE tpf.pruned_units SET finished_at = finished_at - interval '2 days'")
    prune(h)
    assert counts(project, "interactions") == [2]
    grant_all(h)
    assert h.outputs()["b.csv"] == b"id,granted\n1,1\n2,2\n"


def test_an_execution_with_a_chore_is_kept(project, approvals):
    h = approvals()
    h.put("a.csv", "id,amount\n1,1\n")
    grant_all(h)
    project.sql(
        """INSERT INTO tpf.chores (pipeline_id, kind, execution_id)
        SELECT pipeline_id, 'archive', id FROM tpf.executions"""
    )
    prune(h)
    assert len(h.executions()) == 1
