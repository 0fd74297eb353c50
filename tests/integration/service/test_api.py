"""The admin API, over HTTP, on a real database."""

import re
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from tests.support.api import COMPLETE, PENDING, client_of, granting, write_approvals, write_doubler
from tpf.api.guards import LARGEST_BODY
from tpf.store import schema

PUBLIC = {"/health/live", "/health/ready", "/metrics"}


@pytest.fixture
def approvals(project, harness, api):
    write_approvals(project)
    h = harness()
    return h, api(h)


@pytest.fixture
def doubler(project, harness, api):
    write_doubler(project)
    h = harness("doubler.yaml")
    return h, api(h)


def every(client, path, **params):
    rows, cursor = [], ""
    while cursor is not None:
        page = client.get(path, params={**params, "cursor": cursor}).raise_for_status().json()
        rows, cursor = rows + page["data"], page["next"]
    return rows


def test_the_table_definitions_equal_the_migrated_schema(project):
    from sqlalchemy.dialects import postgresql

    rows = project.sql(
        """SELECT relname, attname, format_type(atttypid, NULL), NOT attnotnull
        FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
        WHERE relnamespace = 'tpf'::regnamespace AND relkind = 'r' AND attnum > 0
            AND NOT attisdropped AND relname <> 'alembic_version'"""
    )
    assert {tuple(row) for row in rows} == {
        (table.name, c.name, c.type.compile(postgresql.dialect()).lower(), c.nullable)
        for table in schema.metadata.tables.values()
        for c in table.columns
    }


@pytest.mark.parametrize("token", [None, "wrong", "test-token2"])
def test_every_route_needs_the_token(approvals, token):
    _, client = approvals
    paths = client.get("/openapi.json").json()["paths"]
    assert len(paths) > 15
    with client_of(client.base_url, token) as stranger:
        for path, operations in paths.items():
            for method in operations:
                url = re.sub(r"\{.*?\}", str(uuid4()), path)
                answer = stranger.request(method, url, json={})
                assert answer.status_code == (200 if path in PUBLIC else 401), path
                if path not in PUBLIC:
                    assert answer.headers["content-type"] == "application/problem+json"
        page = stranger.get("/docs").text
    assert "/api/executions/{id}/replay" in page
    assert not re.search(r"(src|href)=.(https?:)?//|<script", page)


def test_an_approval_from_pending_to_replay(approvals):
    h, client = approvals
    h.put("a.csv", "id,amount\n1,10.50\n2,-1\n3,7\n4,8\n")
    h.run()
    [listed] = client.get("/api/executions").json()["data"]
    assert (listed["status"], listed["sourceKey"]) == ("WAITING_EXTERNAL", "a.csv")
    path = f"/api/executions/{listed['id']}"
    assert client.get(path).json()["units"][0]["waiting"]
    pending = every(client, PENDING, limit=2)
    assert [p["requestPayload"]["id"] for p in pending] == ["1", "3", "4"]
    assert client.post(COMPLETE, json=[granting(p) for p in pending]).status_code == 200
    assert client.post(COMPLETE, json=granting(pending[0])).json()["duplicate"]
    h.run()

    assert h.outputs() == {"a.csv": b"id,granted\n1,10.50\n3,7\n4,8\n"}
    assert every(client, PENDING) == []
    replay = client.get(f"{path}/replay").json()
    assert [o["key"] for o in replay["objects"]] == ["a.csv"]
    assert [(u["step"], bool(u["parkedAt"])) for u in replay["units"]] == [("Approve", True)]
    assert replay["completions"] == [
        {"step": "Approve", "admitted": 3, "held": 3, "released": True, "dropped": {"duplicate": 1}}
    ]
    assert [(o["key"], o["items"]) for o in replay["outputs"]] == [("a.csv", 3)]
    assert replay["events"][-1]["event"] == "succeeded"
    [reject] = every(client, f"{path}/rejects")
    assert (reject["step"], reject["item"]) == ("Parse", {"id": "2", "amount": "-1"})


def test_filters_and_paging(approvals):
    h, client = approvals
    good = ["a_1.csv", "ax1.csv", "d=1/[x]#?.csv", "d=1/[x]#a.csv", "100%.csv"]
    for number, key in enumerate(good):
        h.put(key, f"id,amount\n{number},1\n")
    for number in range(3):
        h.put(f"bad{number}.csv", "id,amount\nx,oops\n")
    h.run()

    def keys(**params):
        return sorted(e["sourceKey"] for e in every(client, "/api/executions", limit=2, **params))

    assert len(keys()) == len(keys(pipeline="approvals")) == len(keys(status="", key="")) == 8
    assert keys(status="WAITING_EXTERNAL") == sorted(good)
    assert len(keys(status=["FAILED", "SUCCEEDED"])) == 3
    assert len(keys(status=["FAILED", "WAITING_EXTERNAL"])) == 8
    assert keys(key="a_1.csv") == ["a_1.csv"]
    assert keys(key="*%*") == ["100%.csv"]
    assert keys(key=r"d=1/[x]#\?.csv") == ["d=1/[x]#?.csv"]
    assert keys(key="a?1*", status="WAITING_EXTERNAL") == ["a_1.csv", "ax1.csv"]
    assert keys(pipeline="other") == keys(key="a\\") == []


def test_retry_and_cancel(approvals):
    h, client = approvals
    h.put("a.csv", "id,amount\n1,1\n")
    h.put("bad.csv", "id,amount\nx,oops\n")
    ids = {e.source_key: e.id for e in h.run()}

    def post(path, **options):
        return client.post(f"/api/executions/{path}", **options)

    for unclear in ("cancel", "retry", "cancel?key=", "cancel?pipeline=approvals&statu=FAILED"):
        assert post(unclear).status_code == 422, unclear
    assert post(f"{ids['a.csv']}/retry").status_code == 409
    assert post(f"{uuid4()}/cancel").status_code == 404
    assert post("cancel", json={"status": "WAITING_EXTERNAL"}).json() == {"count": 1}
    assert every(client, PENDING) == []
    assert post("retry?pipeline=approvals").json() == {"count": 1}
    assert sorted(e.status for e in h.executions()) == ["CANCELLED", "QUEUED"]
    assert post(f"{ids['a.csv']}/retry").json()["status"] == "QUEUED"


def test_a_paused_pipeline_admits_nothing(approvals):
    h, client = approvals
    h.put("a.csv", "id,amount\n1,1\n")
    assert client.post("/api/pipelines/approvals/pause").json()["paused"]
    assert client.post("/api/pipelines/approvals/poll").status_code == 409
    assert h.run() == []
    client.post("/api/pipelines/approvals/resume")
    assert len(h.run()) == 1
    assert client.get("/api/pipelines").json()["data"][0]["arrivedAt"]
    assert client.post("/api/pipelines/other/pause").status_code == 404
    assert client.post("/pipeline/run-async", json={}).status_code == 409


def test_run_async_admits_a_key_once(doubler):
    h, client = doubler

    def submit(body, key="k1"):
        return client.post("/pipeline/run-async", content=body, headers={"Idempotency-Key": key})

    with ThreadPoolExecutor(8) as threads:
        bodies = ['{"id": "1", "amount": 0.1000000000000000000001}'] * 8
        answers = [answer.json() for answer in threads.map(submit, bodies)]
    [execution] = {answer["executionId"] for answer in answers}
    assert sum(not answer["duplicate"] for answer in answers) == 1
    assert submit('{"amount":0.1000000000000000000001,"id":"1"}').json()["duplicate"]
    assert submit('{"id": "1", "amount": 0.1}').status_code == 409
    assert submit('{"id": "1"}', "k2").status_code == 422
    result = f"/api/executions/{execution}/result"
    assert client.get(result).json()["data"] == []
    h.run()
    assert every(client, result) == [{"id": "1", "amount": "0.2000000000000000000002"}]


def test_bad_text_and_large_bodies_are_refused(doubler):
    _, client = doubler
    for url in ("/api/executions?key=%00", "/api/executions?pipeline=%ff", "/api/executions/%00"):
        assert client.get(url).status_code == 400
    assert client.get("/api/executions?cursor=abc").status_code == 422
    json = {"Content-Type": "application/json"}
    for body in (r'{"key": "\u0000"}', r'{"key": "\ud800"}', b"\xff", "[" * 100_000):
        for path in ("/api/executions/cancel", "/pipeline/run-async", COMPLETE):
            assert client.post(path, content=body, headers=json).status_code in (400, 422)
    large = b" " * (LARGEST_BODY + 1)
    assert client.post("/pipeline/run-async", content=large).status_code == 413
    assert client.post(COMPLETE, content=iter([large])).status_code == 413


def test_generated_requests_find_no_server_error(doubler):
    import schemathesis
    from hypothesis import HealthCheck, given, settings

    _, client = doubler
    document = client.get("/openapi.json").json()
    # A subscription never ends.
    described = schemathesis.openapi.from_dict(document).exclude(path="/pipeline/subscribe")
    tried = set()
    for operation in (found.ok() for found in described.get_all_operations()):

        @settings(
            max_examples=10,
            deadline=None,
            derandomize=True,
            database=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy())
        def check(case):
            answer = case.call(base_url=str(client.base_url), headers=dict(client.headers))
            assert answer.status_code < 500, answer.text
            tried.add(case.path)

        check()
    assert len(tried) > 15
