"""The routes behind the dashboard's pages."""

import random
from fnmatch import fnmatchcase
from uuid import UUID

import pytest

from tests.support.api import client_of, write_approvals, write_doubler
from tests.support.history import fill_history
from tpf.store import history, retention


@pytest.fixture
def filled(project, harness, api):
    def fill(count, seconds):
        write_approvals(project)
        write_doubler(project)
        h = harness("pipeline.yaml", "doubler.yaml")
        fill_history(project.database_url, [p.id for p in h.node.pipelines], count, seconds)
        return api(h)

    return fill


def totals(series, *names):
    return [sum(bucket[name] for bucket in series["buckets"]) for name in names]


def test_files_are_public_under_a_strict_policy_and_data_is_not(filled):
    with client_of(filled(1, 1).base_url, token=None) as stranger:
        for path, kind in {"/": "text/html", "/dashboard/main.js": "text/javascript"}.items():
            headers = stranger.get(path).raise_for_status().headers
            assert headers["Content-Type"].startswith(kind)
            assert "default-src 'none'" in headers["Content-Security-Policy"]
            assert "unsafe" not in headers["Content-Security-Policy"]
        assert stranger.get("/dashboard/..%2Fapp.py").status_code == 404
        for path in ("inbox", "pipelines/approvals/graph", "pipelines/approvals/series"):
            assert stranger.get(f"/api/{path}").status_code == 401


def test_a_short_series_is_exact_and_knows_what_began_before_it(project, filled):
    client = filled(3000, 30 * 86400)
    project.sql("UPDATE tpf.executions SET status = 'QUEUED', finished_at = NULL WHERE arrival = 1")
    project.sql("UPDATE tpf.executions SET finished_at = now() WHERE arrival = 2001")
    series = client.get("/api/pipelines/approvals/series?span=24h").json()
    expected = project.sql(
        """SELECT count(*) FILTER (WHERE created_at >= $1::text::timestamptz),
            count(*) FILTER (WHERE finished_at >= $1::text::timestamptz AND status = 'SUCCEEDED'),
            count(*) FILTER (WHERE finished_at >= $1::text::timestamptz AND status = 'FAILED'),
            count(*) FILTER (WHERE finished_at IS NULL)
        FROM tpf.executions WHERE arrival % 10 <> 0""",
        series["buckets"][0]["start"],
    )
    assert not series["estimated"]
    backlog = [bucket["backlog"] for bucket in series["buckets"]]
    assert (*totals(series, "arrived", "succeeded", "failed"), backlog[-1]) == tuple(expected[0])
    assert backlog[0] in (2, 3)


def test_a_long_series_is_estimated_closely(filled):
    client = filled(20_000, 3000)
    series = client.get("/api/pipelines/approvals/series").json()
    assert series["estimated"]
    assert totals(series, "arrived") == [pytest.approx(18_000, rel=0.05)]
    small = client.get("/api/pipelines/doubler/series").json()
    assert (small["estimated"], totals(small, "arrived")) == (False, [2000])


def test_every_way_of_searching_finds_what_a_plain_filter_does(project, filled, monkeypatch):
    monkeypatch.setattr(history, "_FEW", 5)
    monkeypatch.setattr(history, "_PAGES", 2)
    client, generator = filled(600, 86400), random.Random(1)
    project.sql(
        "UPDATE tpf.executions SET source_key = replace(source_key, '-000001', $1)", "\n_%\\"
    )
    rows = project.sql(
        """SELECT source_key, status, name FROM tpf.executions e
        JOIN tpf.pipelines p ON p.id = pipeline_id ORDER BY arrival DESC"""
    )
    keys = ["*", "day-0*", "*7*", "*0097*", "day-04/orders-0000097.csv", "*0?0.csv", "*_*"]
    for key in [*keys, "*%\\1*", "*y_0*", "*s\n_*", "*s _*", "*csv?day*"]:
        for status in ([], ["FAILED"], ["QUEUED"], ["SUCCEEDED", "FAILED"]):
            pipeline = generator.choice(["", "approvals", "doubler"])
            query = {"key": key, "status": status, "pipeline": pipeline}
            found, cursor = [], ""
            while cursor is not None:
                more = {"cursor": cursor, "limit": generator.choice([3, 40, 400])}
                page = client.get("/api/executions", params=query | more).json()
                found += [execution["sourceKey"] for execution in page["data"]]
                cursor = page["next"]
            assert found == [
                row[0]
                for row in rows
                if fnmatchcase(row[0], key)
                and row[1] in (status or [row[1]])
                and pipeline in ("", row[2])
            ], query


def test_keys_that_arrive_one_by_one_share_pages_until_they_are_pruned(project, harness, api):
    write_doubler(project)
    h = harness("doubler.yaml")
    client, keys = api(h), [f"{n:02}-{'x' * 200}" for n in range(20)]
    for key in keys:
        order = {"id": "1", "amount": 1}
        client.post("/pipeline/run-async", json=order, headers={"Idempotency-Key": key})

    def found(pattern):
        page = client.get("/api/executions", params={"key": pattern}).json()
        return [execution["sourceKey"] for execution in page["data"]]

    assert found("*7-*") == [keys[17], keys[7]]
    assert len(project.sql("SELECT FROM tpf.key_pages")) == 3
    h.cancel(*[each for each in h.executions() if each.source_key != keys[7]])
    h.node.database.call(retention.prune, h.node.pipelines[0].id, 0, UUID(int=0))
    assert found("*x") == [keys[7]]
    assert len(project.sql("SELECT FROM tpf.key_pages")) == 1


def test_the_graph_sets_alternatives_side_by_side_with_their_counts(project, harness, api):
    project.copy_example("csv-payments")
    h = harness()
    [execution] = h.run()
    client = api(h)
    columns = client.get("/api/pipelines/csv-payments/graph").json()["columns"]
    assert [[node["name"] for node in nodes] for nodes in columns] == [
        *(["inbox"], ["Parse Payments"], ["Await Provider"]),
        *(["Record Approved", "Record Unapproved"], ["Finalize"], ["outbox"]),
    ]
    assert sum(node["received"] for node in columns[3]) == columns[1][0]["emitted"] == 10

    spans = client.get(f"/api/executions/{execution.id}/timeline").json()["spans"]
    spans = [span for span in spans if span["kind"] != "parked"]
    assert [(span["kind"], span["steps"]) for span in spans] == [
        ("queued", []),
        ("working", ["Parse Payments"]),
        ("waiting", ["Await Provider"]),
        ("writing", ["Record Approved", "Record Unapproved", "Finalize"]),
        ("publishing", []),
    ]
    assert [span["start"] for span in spans] == sorted(span["start"] for span in spans)
    assert all(span["start"] <= span["end"] for span in spans)
