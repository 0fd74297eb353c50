"""Ingest and Subscribe over HTTP, the backlog, and the Python client."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from itertools import pairwise

import pytest

import tpf
from tests.support.api import TOKEN, write_approvals
from tests.support.machine import free_port, wait_until
from tests.support.streams import INGEST, events_in, order, orders, write_billing
from tpf.api.streams import ndjson
from tpf.client import IngestClient
from tpf.model.errors import Outage
from tpf.pipeline.shapes import Shape
from tpf.runtime import submission

STORE_ONLY = f"{INGEST}?results=false"


@pytest.fixture
def billing(project, harness, api):
    def start(backlog="{}"):
        write_billing(project, backlog)
        h = harness()
        return h, api(h)

    return start


def keyed(key, value):
    return f'{{"input": {value} , "idempotencyKey": "{key}"}}'


def test_each_line_gets_its_own_outcome(billing):
    h, client = billing()
    lines = [
        "\ufeff" + order(1),
        "",
        "{not json",
        '{"id": "4"}',
        order(5, memo="x" * submission.LARGEST_INPUT),
        order(6, -1),
        order(7, 0),
        keyed("k", '{"id": "8", "amount": 0.1000000000000000000001}'),
        order(9, idempotencyKey="misplaced"),
        order(10, copies=0),
    ]
    with h.working():
        text = client.post(INGEST, content="\r\n".join(lines)).text
    errors = {event["line"]: event for event in events_in(text, "error")}
    assert {line: event["code"] for line, event in errors.items()} == {
        3: "INVALID_DATA",
        4: "INVALID_DATA",
        5: "TOO_LARGE",
        6: "PERMANENT_ERROR",
        7: "TOO_MANY_REJECTS",
        9: "INVALID_DATA",
    }
    assert "Nothing to bill" in errors[7]["message"]
    assert [event["line"] for event in events_in(text, "accepted")] == [1, 6, 7, 8, 10]
    totals = {e["line"]: [item["total"] for item in e["items"]] for e in events_in(text, "result")}
    assert totals == {1: ["2"], 8: ["0.2000000000000000000002"], 10: []}


async def test_lines_do_not_depend_on_where_chunks_end():
    generator, body = random.Random(7), b'1\r\n\n"\xc3\xa9"\n' + keyed("k", "[2]").encode()

    async def chunks():
        cuts = [0, *sorted(generator.choices(range(len(body)), k=6)), len(body)]
        for start, stop in pairwise(cuts):
            yield body[start:stop]

    for _ in range(200):
        batches = ndjson.read_inputs(chunks(), Shape.of(dict), None)
        found = [each async for batch in batches for each in batch]
        assert found == [(1, b"1", None), (3, '"é"'.encode(), None), (4, b"[2]", "k")]


def test_a_key_gives_the_same_execution_and_result_again(billing):
    h, client = billing()
    body = "\n".join([keyed("a", order(1)), keyed("a", order(1)), keyed("a", order(2)), order(3)])
    with h.working():
        texts = [
            client.post(INGEST, content=body, headers={"Idempotency-Key": "file"}).text
            for _ in range(2)
        ]
    duplicates = [[e["duplicate"] for e in events_in(text, "accepted")] for text in texts]
    assert duplicates == [[False, True, False], [True, True, True]]
    for text in texts:
        assert [(e["line"], e["code"]) for e in events_in(text, "error")] == [(3, "CONFLICT")]
        results = {e["line"]: e["items"][0]["id"] for e in events_in(text, "result")}
        assert results == {1: "1", 2: "1", 4: "3"}
    assert len(h.executions()) == 2


def test_a_large_result_comes_whole_in_several_events(billing):
    h, client = billing()
    with h.working():
        text = client.post(INGEST, content=f"{order(1, copies=6000, padding=300)}\n{order(2)}").text
    first = [event for event in events_in(text, "result") if event["line"] == 1]
    assert sum(len(event["items"]) for event in first) == 6000
    assert [event.get("more") for event in first] == [True] * (len(first) - 1) + [None]
    assert len(events_in(text, "result")) == len(first) + 1 > 2


def test_what_is_wrong_with_the_whole_call_is_a_problem_document(billing, project, harness, api):
    h, client = billing()
    ours = h.node.pipelines[0].plan.input.emits.schema_id
    other = client.post(INGEST, content=order(1), headers={"Tpf-Input-Schema-Id": "0123"})
    assert (other.json()["code"], ours in other.json()["detail"]) == ("SCHEMA_MISMATCH", True)
    assert client.get("/pipeline/subscribe", headers={"Tpf-Output-Schema-Id": ours}).is_error
    assert client.post(INGEST, content=order(1), headers={"Authorization": ""}).status_code == 401
    assert "UTF-16" in client.post(INGEST, content=order(1).encode("utf-16")).json()["detail"]
    assert client.post(INGEST).text == ""
    assert h.executions() == []
    assert client.post(STORE_ONLY, content=order(1), headers={"Tpf-Input-Schema-Id": ours}).text
    assert len(h.executions()) == 1

    write_approvals(project)
    client = api(harness())
    assert client.post(INGEST, content=order(1)).status_code == 409
    assert "checkpoint: true" in client.get("/pipeline/subscribe").json()["detail"]


def test_reject_answers_429_but_still_knows_a_repeat(billing):
    h, client = billing("{limit: 3, overflow: reject}")
    text = client.post(STORE_ONLY, content=orders(5), headers={"Idempotency-Key": "f"}).text
    assert [e.get("code") for e in events_in(text)] == [None] * 3 + ["BACKLOG_FULL"] * 2
    for path in (INGEST, "/pipeline/run-async"):
        response = client.post(path, content=order(9))
        assert (response.status_code, response.headers["Retry-After"]) == (429, "1")
    again = client.post("/pipeline/run-async", content=order(1), headers={"Idempotency-Key": "f:1"})
    assert again.json()["duplicate"]
    assert len(h.run()) == 3
    text = client.post(STORE_ONLY, content=orders(5), headers={"Idempotency-Key": "f"}).text
    assert [e["duplicate"] for e in events_in(text)] == [True] * 3 + [False] * 2


def test_block_waits_for_room(billing, monkeypatch):
    h, client = billing("{limit: 4}")
    with ThreadPoolExecutor() as pool:
        response = pool.submit(client.post, INGEST, content=orders(15))
        wait_until(h.executions)
        monkeypatch.setattr(submission, "LONGEST_BLOCK", 0.2)
        assert client.post("/pipeline/run-async", content=order(99)).status_code == 429
        assert len(h.executions()) == 4
        with h.working():
            assert len(events_in(response.result().text, "result")) == 15


def test_drop_oldest_cancels_visibly_and_tells_the_sender(billing):
    h, client = billing("{limit: 3, overflow: dropOldest}")
    with client.stream("POST", INGEST, content=orders(3)) as response:
        wait_until(h.executions)
        assert client.post("/pipeline/run-async", content=order(4)).status_code == 202
        with h.working() as wait:
            text = response.read()
            wait()
    assert [(e["line"], e["code"]) for e in events_in(text, "error")] == [(1, "DROPPED")]
    assert [each.status for each in h.executions()] == ["CANCELLED"] + ["SUCCEEDED"] * 3


def test_a_subscriber_gets_only_what_succeeds_after_it_came(billing):
    h, client = billing()
    with h.working():
        client.post(INGEST, content=order("before"))
        with client.stream("GET", "/pipeline/subscribe") as response:
            events = map(json.loads, response.iter_lines())
            assert next(events) == {"event": "live"}
            client.post(INGEST, content=order("failed", -1))
            client.post(INGEST, content=order("after", copies=2))
            assert [next(events)["item"]["id"] for _ in range(2)] == ["after", "after"]


def test_a_slow_subscriber_loses_the_oldest_and_is_told_how_many(billing, monkeypatch):
    monkeypatch.setattr("tpf.api.streams.subscribe.MOST_BEHIND", 5)
    h, client = billing()
    with h.working(), client.stream("GET", "/pipeline/subscribe") as response:
        # More than the sockets hold, so the server has to wait for this reader.
        client.post(INGEST, content=order("large", copies=40, padding=1_000_000))
        client.post(INGEST, content=orders(20))
        client.post(INGEST, content=order("last"))
        got, dropped = [], 0
        for event in map(json.loads, response.iter_lines()):
            dropped += event.get("count", 0)
            got += [event["item"]["id"]] if "item" in event else []
            if got[-1:] == ["last"]:
                break
    assert len(got) + dropped == 61
    assert len([name for name in got if name != "large"]) == 5


def test_the_client_gives_typed_results_in_order_and_starts_nothing_twice(billing):
    h, http = billing("{limit: 10, overflow: reject}")
    steps = h.module()

    def ingest(amounts, url=str(http.base_url), token=TOKEN, prefix="", **options):
        items = [steps.Order(id=f"{prefix}{n}", amount=a) for n, a in enumerate(amounts)]
        client = IngestClient(url, token, steps.Order, steps.Receipt, **options)
        return [each.total for each in client.ingest(items, key=lambda o: o.id, batch=4)]

    amounts = [Decimal(n) / 10 for n in range(1, 10)]
    with h.working():
        assert ingest(amounts) == ingest(amounts) == [amount * 2 for amount in amounts]
        assert len(h.executions()) == 9
        with pytest.raises(tpf.PermanentError, match=r'key "bad0".*negative'):
            ingest([-1], prefix="bad")
    with pytest.raises(tpf.PermanentError, match="401"):
        ingest([1], token="wrong")
    with pytest.raises(tpf.PermanentError, match="schema id"):
        ingest([1], output_schema_id="0123")
    with pytest.raises(Outage):
        ingest([1], url=f"http://127.0.0.1:{free_port()}")
    http.post(STORE_ONLY, content=orders(10))
    with pytest.raises(tpf.RetryAfter):
        ingest([1], prefix="full")
