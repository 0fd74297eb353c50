"""Rows are in a table once, whatever is lost, repeated or late."""

from datetime import UTC, datetime

import pytest
from pyiceberg.catalog.sql import SqlCatalog

from tests.support.tables import opened, rows, stray_files, table_pipeline
from tpf.connectors.iceberg import commits
from tpf.model.errors import Outage

HELD_BACK = """
import pyarrow

refused = {1}

def check(batch: pyarrow.RecordBatch) -> pyarrow.RecordBatch:
    assert refused.isdisjoint(batch["id"].to_pylist())
    return batch
"""


def load(h, key, content):
    h.put(key, content)
    [execution] = h.run()
    return execution


def compact_and_expire(project):
    """As a table's own maintenance does: files now mix their sources, and history is gone."""
    with opened(project.database_url) as table:
        table.overwrite(table.scan().to_arrow())
        table.maintenance.expire_snapshots().older_than(datetime.now(UTC)).commit()
        assert len(table.refresh().snapshots()) == 1


def once(monkeypatch, owner, name, around):
    """The next call goes through `around(call)`."""
    real = getattr(owner, name)

    def patched(*args, **options):
        monkeypatch.setattr(owner, name, real)
        return around(lambda: real(*args, **options))

    monkeypatch.setattr(owner, name, patched)


@pytest.mark.parametrize("mode", ["append", "replaceSource"])
def test_two_files_share_a_partition(project, harness, mode):
    table_pipeline(project, mode=mode, partitionBy=["day"])
    h = harness()
    for n in range(4):
        h.put(f"{n}.csv", f"id,day\n{n},1\n")

    assert {(e.status, e.attempt) for e in h.run()} == {("SUCCEEDED", 1)}

    assert rows(project, "id") == [0, 1, 2, 3]
    with opened(project.database_url) as table:
        assert len(table.snapshots()) == 4


def test_a_lost_reply_adds_nothing_even_after_compaction_and_expiry(project, harness, monkeypatch):
    table_pipeline(project)
    h = harness()
    load(h, "a.csv", "id\n1\n")

    def lose(call):
        call()
        compact_and_expire(project)
        raise ConnectionResetError("The reply was lost.")

    once(monkeypatch, SqlCatalog, "commit_table", lose)

    assert load(h, "b.csv", "id\n2\n").status == "SUCCEEDED"
    assert rows(project, "id") == [1, 2]


def test_a_commit_that_wakes_after_its_rival_does_not_land(project, harness, monkeypatch):
    table_pipeline(project)
    h = harness()
    load(h, "a.csv", "id\n1\n")
    paused = []

    def pause(call):
        paused.append(call)
        raise Outage("Paused, with its commit ready.")

    once(monkeypatch, commits, "commit", pause)
    load(h, "b.csv", "id\n2\n")
    load(h, "c.csv", "id\n3\n")

    assert paused[0]() is False
    assert rows(project, "id") == [1, 2, 3]
    with opened(project.database_url) as table:
        assert len(commits.markers(table)) == 1


def test_staging_that_vanished_is_written_again(project, harness, monkeypatch):
    table_pipeline(project)
    h = harness()

    def vanish(_):
        for file in project.root.rglob("*.parquet"):
            file.unlink()
        raise Outage("Away.")

    once(monkeypatch, commits, "commit", vanish)

    assert load(h, "a.csv", "id\n1\n").status == "SUCCEEDED"
    assert rows(project, "id") == [1]


def test_a_conflict_of_the_rejects_loses_and_doubles_no_row(project, harness):
    bad = {"provider": "filesystem", "location": {"root": "./bad"}}
    top = {"publish": {"bad": bad}, "output": {"rejectsTo": "bad"}}
    table_pipeline(project, {"onBadRow": "reject"}, top)
    h = harness()
    in_the_way = project.write("bad/a.jsonl", "Someone else's.")

    failed = load(h, "a.csv", "id,n\n1,1\n2,2,2\n")
    assert failed.error_code == "OUTPUT_CONFLICT"
    assert rows(project, "id") == []
    in_the_way.unlink()
    h.retry(failed)

    assert rows(project, "id") == [1]
    assert not stray_files(project)


@pytest.mark.parametrize("compacted", [False, True])
def test_an_older_version_that_ends_last_keeps_only_its_other_partitions(
    project, harness, compacted
):
    project.write("steps.py", HELD_BACK)
    top = {"steps": [{"name": "Check", "service": "steps.check"}], "retry": {"attempts": 1}}
    table_pipeline(
        project, {"retain": True}, top | _repository(), mode="replaceSource", partitionBy=["day"]
    )
    h = harness()
    older = load(h, "a.csv", "id,day\n1,1\n2,2\n")
    load(h, "a.csv", "id,day\n3,2\n")
    load(h, "b.csv", "id,day\n4,1\n5,2\n")
    if compacted:
        compact_and_expire(project)
    h.module().refused.clear()

    assert [e.status for e in (older, *h.retry(older))] == ["FAILED", "SUCCEEDED"]
    assert rows(project, "id") == [1, 3, 4, 5]
    load(h, "a.csv", "id,day\n6,2\n")
    assert rows(project, "id") == [1, 4, 5, 6]


def _repository():
    return {"repository": {"provider": "filesystem", "filesystem": {"root": "./kept"}}}


@pytest.mark.parametrize(("mode", "ids"), [("append", [1, 2, 9]), ("replaceSource", [1, 9])])
def test_a_version_that_comes_back_is_there_once(project, harness, mode, ids):
    table_pipeline(project, mode=mode)
    h = harness()
    load(h, "a.csv", "id\n1\n")
    load(h, "b.csv", "id\n9\n")
    load(h, "a.csv", "id\n2\n")
    compact_and_expire(project)

    assert load(h, "a.csv", "id\n1\n").status == "SUCCEEDED"
    assert rows(project, "id") == ids


def test_a_rerun_takes_the_place_of_its_own_rows(project, harness):
    project.write("steps.py", "def change(row: dict) -> dict | None:\n    return row\n")
    table_pipeline(project, top={"steps": [{"name": "Change", "service": "steps.change"}]})
    h = harness()
    first = load(h, "a.csv", "id\n1\n")
    load(h, "b.csv", "id\n2\n")

    for change, ids in ((lambda row: {"id": 5}, [2, 5]), (lambda row: None, [2])):
        h.replace("Change", change)
        project.sql(
            "UPDATE tpf.executions SET status = 'QUEUED', generation = 1 WHERE id = $1",
            first.id,
        )
        assert [e.error for e in h.run()] == [None]
        assert rows(project, "id") == ids
