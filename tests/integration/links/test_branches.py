"""Required branches: each item once, and a parent that ends as its children do."""

import pytest

from tests.support.linked import of, received, to, write_linked
from tests.support.toy import ask, ids, numbers
from tpf.model.errors import UsageError
from tpf.store import branches

BOTH = {"main": "PRIMARY_REQUIRED", "aux": "AUX_REQUIRED"}
HELD = [ask(name="approve", key={"scope": "execution"})]


def test_each_branch_gets_each_item_once_though_retries_reorder_them(linked, project):
    code = """
    def flaky(row: Row) -> Row:
        if row.id == "20" and first_time("before"):
            raise RuntimeError
        return row

    def later(row: Row) -> Row:
        if row.id == "7" and first_time("after"):
            raise RuntimeError
        return row
    """
    children = {"main": ["child"], "aux": ["echo"], "extra": ["echo"]}
    fan = to("flaky", **BOTH, extra="AUX_OPTIONAL")
    h = linked("parse", "shuffle", fan, "later", children=children, code=code)
    h.put("a", numbers(40))
    h.run()
    [parent] = of(h, "toy")
    assert (parent.status, parent.attempt) == ("SUCCEEDED", 3)
    assert [received(h, name) for name in children] == [numbers(40)] * 3
    assert sorted(ids(project).split(), key=int) == numbers(40).split()


def test_equal_items_are_two_items_and_a_passing_one_of_the_same_class_is_none(linked, project):
    code = """
    def sort(row: Row) -> Row | Reply:
        return Reply(id=row.id) if row.id == "2" else row

    def back(reply: Reply) -> Row:
        return Row(id=reply.id)
    """
    fan = to("back", main="PRIMARY_REQUIRED")
    h = linked("parse", "sort", fan, children={"main": ["child"]}, code=code)
    h.put("a", "1 2 3 2")
    h.run()
    assert received(h, "main") == "2 2"
    assert ids(project) == "1 2 3 2"


def test_a_failed_child_fails_the_parent_whose_retry_runs_only_that_child(linked, project):
    children = {"main": ["child"], "aux": ["echo"], "extra": ["echo"]}
    h = linked("parse", to("echo", **BOTH, extra="AUX_OPTIONAL"), children=children)
    refusals = [project.write(f"refuse-{n}", "") for n in (2, 4)]
    h.put("a", numbers(5))
    h.run()
    [parent] = of(h, "toy")
    assert (parent.status, parent.error_code) == ("FAILED", "BRANCH_FAILED")
    assert 'record 2: The required branch "main" failed for item 2' in parent.error
    assert "No 2." in parent.error
    assert (project.files("outbox"), of(h, "extra")) == ([], [])

    for file in refusals:
        file.unlink()
    h.retry(parent)
    assert sorted(h.module().calls) == ["1", "2", "2", "3", "4", "4", "5"]
    assert [received(h, name) for name in children] == [numbers(5)] * 3
    assert ids(project) == numbers(5)


def test_a_child_retried_on_its_own_is_not_run_again_by_its_parents_retry(linked, project):
    h = linked("parse", to("echo", main="PRIMARY_REQUIRED"), children={"main": ["child"]})
    refusal = project.write("refuse-1", "")
    h.put("a", "1")
    parent, child = h.run()
    refusal.unlink()
    h.retry(child)
    assert [e.status for e in h.executions()] == ["FAILED", "SUCCEEDED"]
    h.retry(parent)
    assert [e.status for e in h.executions()] == ["SUCCEEDED", "SUCCEEDED"]
    assert h.module().calls == ["1", "1"]


def test_a_parent_parks_for_its_slowest_branch_and_fails_if_that_is_cancelled(linked, project):
    h = linked("parse", to("echo", **BOTH), children={"main": ["child"], "aux": HELD})
    h.hold("approve", pipeline="aux")
    h.put("a", "1")
    h.run()
    assert of(h, "toy")[0].status == "WAITING_EXTERNAL"
    assert received(h, "main") == "1"

    h.cancel(*of(h, "aux"))
    [parent] = h.run()
    assert '"aux" was cancelled for item 1' in parent.error

    h.retry(parent)
    [request] = h.pending()
    h.answer(request, {"id": "1"})
    h.run()
    assert [e.status for e in h.executions()] == ["SUCCEEDED"] * 3
    assert ids(project) == "1"


def test_a_branch_that_nobody_serves_gets_one_window_and_the_rest_later(project, harness):
    count = branches.WINDOW + 50
    files = write_linked(
        project, "parse", to("echo", main="AUX_REQUIRED"), children={"main": ["echo"]}
    )
    alone = harness("pipeline.yaml")
    alone.put("a", numbers(count))
    assert [e.status for e in alone.run()] == ["WAITING_EXTERNAL"]
    assert project.sql("SELECT count(*) FROM tpf.handoffs")[0][0] == branches.WINDOW

    elsewhere = harness(files[1])
    elsewhere.run()
    with elsewhere.working():
        assert [e.status for e in alone.run()] == ["SUCCEEDED"]
    assert received(elsewhere, "main") == ids(project) == numbers(count)


def test_an_awaits_replies_are_handed_on_after_it_has_parked(linked, project):
    code = "def note(reply: Reply) -> Reply:\n    return reply"
    fan = to(ask(), {"checkpoint": True}, main="PRIMARY_REQUIRED", seen="CHECKPOINT_ONLY")
    children = {"main": ["note"], "seen": ["note"]}
    last = """
def last(reply: Reply) -> Reply:
    if first_time("last"):
        raise RuntimeError
    return reply"""
    h = linked("parse", fan, "last", children=children, code=code + last)
    h.hold("ask")
    h.put("a", numbers(3))
    h.run()
    for request in h.pending():
        h.answer(request, {"id": request.payload.id})
    h.run()
    assert received(h, "main") == received(h, "seen") == ids(project) == numbers(3)
    [[totals]] = project.sql("SELECT totals->2 FROM tpf.executions WHERE objects IS NOT NULL")
    assert totals.startswith('["ask", 3, 3, 0')


def test_renaming_a_step_that_has_started_children_is_refused(linked):
    children = {"main": ["echo"]}
    h = linked("parse", to("echo", main="AUX_REQUIRED"), children=children)
    h.put("a", "1")
    h.run()
    with pytest.raises(UsageError, match="gone or renamed"):
        linked("parse", to("echo", {"name": "new"}, main="AUX_REQUIRED"), children=children)
