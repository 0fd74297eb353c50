"""Checkpoints, their invariants, and the pipelines that observe them."""

from collections import Counter
from contextlib import suppress

import pytest

from tests.support.linked import of, received, to, write_linked
from tests.support.toy import ids, numbers, step
from tpf.links import handover, taps
from tpf.model.claim import LeaseLost
from tpf.model.errors import ConfigError
from tpf.store import recovery
from tpf.telemetry import metrics

SEEN = {"seen": ["echo"]}


@pytest.fixture
def counted(monkeypatch):
    totals = Counter()
    monkeypatch.setattr(
        metrics,
        "count",
        lambda name, n=1, **labels: totals.update({(name, labels.get("reason")): n}),
    )
    return totals


@pytest.mark.parametrize("keyword", ["def", "async def"])
def test_a_violation_names_the_invariant_and_the_item(linked, project, keyword):
    code = f"{keyword} positive(row: Row) -> bool:\n    return row.amount > 0"
    checked = to("echo", {"checkpoint": {"invariants": ["steps.positive"]}}, seen="CHECKPOINT_ONLY")
    h = linked("parse", checked, children=SEEN, code=code)
    h.put("a", "x=1 y=-5 z=1")
    [e] = h.run()
    assert (e.status, e.error_code, e.attempt) == ("FAILED", "INVARIANT_VIOLATED", 1)
    assert e.error.startswith('Step "echo", record 2: Item 2 (id=y) breaks the invariant steps.pos')
    assert [reject.item for reject in e.rejects] == [{"id": "y", "amount": "-5"}]
    assert project.files("outbox") == []


def test_a_checkpoint_of_local_files_is_refused(linked):
    with pytest.raises(ConfigError, match="cannot be a checkpoint"):
        linked(
            step("same", checkpoint=True), "parse", code="def same(f: Path) -> Path:\n  return f"
        )


def test_an_observer_gets_items_only_from_a_success_and_once(linked, project, monkeypatch):
    monkeypatch.setattr(handover, "PAGE", 7)
    watched = to("shuffle", {"checkpoint": True}, seen="CHECKPOINT_ONLY")
    h = linked("parse", watched, "child", children=SEEN)
    refusal = project.write("refuse-9", "")
    h.put("a", numbers(21))
    [failed] = h.run()
    refusal.unlink()
    h.put("b", "22 23")
    h.put("c", "")
    h.poll()
    h.retry(failed)
    assert received(h, "seen") == numbers(23)


def test_a_rerun_after_success_waits_for_the_hand_over_to_finish(linked, project, monkeypatch):
    monkeypatch.setattr(handover, "PAGE", 10)
    h = linked("parse", to("shuffle", seen="CHECKPOINT_ONLY"), children=SEEN)
    whole, is_open = handover.Handover.__call__, False

    def first_page_only(self, batch):
        if is_open or batch[0].payload.endswith(b" 0]"):
            return whole(self, batch)
        raise RuntimeError("Held back.")

    monkeypatch.setattr(handover.Handover, "__call__", first_page_only)
    h.put("a", numbers(20))
    h.poll()
    with h.working() as wait:
        wait(lambda: len(of(h, "seen")) == 10)
        project.sql(f"UPDATE tpf.executions SET {recovery.REOPEN} WHERE objects IS NOT NULL")
        wait(lambda: of(h, "toy")[0].status in ("WAIT_RETRY", "SUCCEEDED"))
        is_open = True
        wait()
    assert of(h, "toy")[0].status == "SUCCEEDED"
    assert received(h, "seen") == numbers(20)


def test_a_union_reaches_a_receiver_with_its_variants_apart(linked):
    code = """
    class Twin(BaseModel):
        id: str

    def split(row: Row) -> Reply | Twin:
        return (Twin if row.id == "2" else Reply)(id=row.id)

    def name(item: Reply | Twin) -> str:
        return type(item).__name__
    """
    children = {"main": ["name"], "seen": ["name"]}
    fan = to("split", main="AUX_REQUIRED", seen="CHECKPOINT_ONLY")
    h = linked("parse", fan, children=children, code=code)
    h.put("a", "1 2")
    h.run()
    for name in children:
        assert [e.results for e in of(h, name)] == [["Reply"], ["Twin"]]


def test_a_tap_sees_items_of_a_run_that_fails_and_its_own_failure_harms_nothing(linked, project):
    code = """
    def hold(rows: Iterator[Row]) -> Iterator[Row]:
        rows = list(rows)
        until("go")
        if first_time("held"):
            raise RuntimeError
        yield from rows
    """
    h = linked(
        "parse", to("echo", tap="MID_STEP_TAP"), "hold", children={"tap": ["child"]}, code=code
    )
    project.write("refuse-2", "")
    h.put("a", numbers(3))
    h.poll()
    with h.working() as wait:
        wait(lambda: received(h, "tap") == "1 3")
        project.write("go", "")
        wait()
    assert ids(project) == numbers(3)
    assert [e.status for e in of(h, "tap")] == ["SUCCEEDED", "FAILED", "SUCCEEDED"]


def test_a_tap_drops_and_counts_what_it_cannot_take(project, harness, monkeypatch, counted):
    monkeypatch.setattr(taps, "BUFFERED_ITEMS", 20)
    monkeypatch.setattr(taps, "BACKLOG", 10)
    write_linked(project, "parse", to("echo", absent="MID_STEP_TAP"))
    h = harness()
    h.put("a", numbers(2000))
    h.run()
    assert ids(project) == numbers(2000)
    assert project.sql("SELECT count(*) FROM tpf.handoffs")[0][0] == 10
    assert counted["handoff_items", None] == 10
    assert counted["tap_dropped", "overflow"] + counted["tap_dropped", "backlog"] == 1990


def test_a_hand_over_that_wakes_after_a_reprocess_hands_on_nothing(linked, command, monkeypatch):
    code = """
    def grow(rows: Iterator[Row]) -> Iterator[Row]:
        rows = list(rows)
        yield from rows[:1] if first_time("grow") else rows
    """
    h = linked("parse", to("grow", seen="CHECKPOINT_ONLY"), children=SEEN, code=code)
    whole, calls = handover.Handover.__call__, []
    monkeypatch.setattr(handover.Handover, "__call__", lambda *c: calls.append(c) or whole(*c))
    h.put("a", "1 2")
    h.run()
    command("reprocess", "pipeline.yaml", "a", "--yes", "--queue-only", "--json")
    h.run()
    with suppress(LeaseLost):
        whole(*calls[0])
    h.run()
    assert received(h, "seen") == "1 1 2"
