"""Await steps whose requests and replies travel by Kafka or SQS."""

import csv
import json
import random
import time
from contextlib import closing

import pytest

from tests.support.api import granting, write_approvals
from tests.support.brokers import Kafka
from tests.support.machine import wait_until
from tpf.model.errors import ConfigError, Outage
from tpf.model.interaction import Request
from tpf.pipeline.compiler import compile_pipelines
from tpf.runtime import completion
from tpf.transports.tokens import Tokens


def take(broker, count):
    requests = []
    wait_until(lambda: requests.extend(broker.take()) or len(requests) >= count)
    return requests


def statuses(h):
    return [each.status for each in h.executions()]


def test_csv_payments_with_duplicated_reordered_and_poison_replies(project, harness, broker):
    project.copy_example("csv-payments")
    stand_in = "{type: function, service: steps.provider}"
    text = project.read("pipeline.yaml").replace(stand_in, json.dumps(broker.transport()))
    project.write("pipeline.yaml", text)
    for name in project.files("inbox"):
        (project / "inbox" / name).unlink()
    rows = "".join(f"{n},Vendor {n},{n}.50,EUR\n" for n in range(30))
    project.write("inbox/a.csv", f"id,recipient,amount,currency\n{rows}")

    def answer(request):
        payment = request["requestPayload"]
        status = {"Approved": {"payment": payment, "reference": f"PAY-{payment['id']}"}}
        if int(payment["id"]) % 3 == 0:
            status = {"Unapproved": {"payment": payment, "reason": "No"}}
        return {"resumeToken": request["resumeToken"], "responsePayload": status}

    h = harness()
    h.poll()
    with h.working() as wait:
        requests = take(broker, 30)
        replies = [answer(request) for request in requests * 2]
        random.Random(1).shuffle(replies)
        misfit = replies[0] | {"responsePayload": 7}
        unsigned = {"interactionId": requests[0]["interactionId"], "responsePayload": {}}
        broker.reply("{not json", "[" * 5000, misfit, unsigned, *replies)
        wait(lambda: statuses(h) == ["SUCCEEDED"] and broker.unacknowledged() == 0)
    assert len({request["idempotencyKey"] for request in requests + broker.take()}) == 30
    found = csv.DictReader(project.read("outbox/a.csv.out").splitlines())
    assert [(row["id"], row["reference"]) for row in found] == [
        (str(n), f"PAY-{n}" if n % 3 else "") for n in range(30)
    ]


def test_a_reply_that_was_read_and_not_stored_is_read_again(project, harness, broker, monkeypatch):
    write_approvals(project, json.dumps(broker.transport()))
    project.write("inbox/a.csv", "id,amount\n1,10.50\n")
    h, tries = harness(), []

    async def unreachable(*_):
        tries.append(time.monotonic())
        raise Outage("Postgres is away.")

    h.poll()
    with monkeypatch.context() as patch:
        patch.setattr(completion.completions, "find", unreachable)
        with h.working() as wait:
            broker.reply(*map(granting, take(broker, 1)))
            wait(lambda: len(tries) > 1)
    assert broker.unacknowledged() == 1
    with h.working() as wait:
        wait(lambda: statuses(h) == ["SUCCEEDED"] and broker.unacknowledged() == 0)
    assert project.read("outbox/a.csv") == "id,granted\n1,10.50\n"


def test_replies_that_cannot_be_stored_hold_up_no_others(project, harness, broker, monkeypatch):
    write_approvals(project, json.dumps(broker.transport()))
    other = project.read("pipeline.yaml").replace("approvals", "other").replace("/inbox", "/theirs")
    project.write(
        "other.yaml", other.replace(json.dumps(broker.transport()), "{type: interaction-api}")
    )
    project.write("theirs/c.csv", "id,amount\n3,3\n")
    theirs = harness("other.yaml")
    theirs.run()
    [[key, payload]] = project.sql("SELECT key, request FROM tpf.interactions")
    foreign = {"resumeToken": _token(theirs, key, payload), "responsePayload": {}}

    broken, reply_of = {"1"}, completion.reply_of

    def flaky(shapes, asked, payload):
        if payload["id"] in broken:
            raise RuntimeError
        return reply_of(shapes, asked, payload)

    monkeypatch.setattr(completion, "reply_of", flaky)
    project.write("inbox/a.csv", "id,amount\n1,1\n")
    project.write("inbox/b.csv", "id,amount\n2,2\n")
    h, is_kafka = harness(), isinstance(broker, Kafka)
    h.poll()
    with h.working() as wait:
        requests = sorted(take(broker, 2), key=lambda request: request["requestPayload"]["id"])
        broker.reply(foreign, *map(granting, requests))
        # Kafka's offset waits at the unstored reply. SQS keeps that one and the foreign one.
        wait(lambda: "SUCCEEDED" in statuses(h) and broker.unacknowledged() == 2)
        assert project.files("outbox") == ["b.csv"]
        broken.clear()
        left = 0 if is_kafka else 1
        wait(lambda: statuses(h) == ["SUCCEEDED"] * 2 and broker.unacknowledged() == left)


def _token(h, key, payload):
    request = Request(key, key, "", payload, time.time(), 1, 0)
    return Tokens(h.node.settings.signing_key).issue(request)


def test_a_request_that_is_too_large_fails_its_execution(project, harness, broker):
    write_approvals(project, json.dumps(broker.transport()))
    project.write("inbox/a.csv", f"id,amount\n{'x' * 1_100_000},1\n")
    h = harness()
    h.poll()
    with h.working() as wait:
        wait(lambda: statuses(h) == ["FAILED"])
    [[message]] = project.sql("SELECT error_message FROM tpf.executions")
    assert "did not take a request" in message


@pytest.mark.parametrize(
    ("kind", "config", "expected"),
    [
        ("kafka", {}, "needs bootstrap.servers"),
        ("kafka", {"no.such": 1}, 'No such configuration property: "no.such"'),
        ("kafka", {"linger.ms": "soon"}, "refuses linger.ms"),
        ("kafka", {"error_cb": "x"}, "error_cb cannot be set"),
        ("kafka", {"enable.auto.offset.store": True}, "replies could be lost"),
        ("sqs", {"regoin": "x"}, 'no setting "regoin"'),
        ("sqs", {"endpoint": "localhost"}, "not an address"),
    ],
)
def test_a_wrong_setting_is_found_with_no_broker(standalone_project, kind, config, expected):
    place = {"topic": "t"} if kind == "kafka" else {"queueUrl": "http://127.0.0.1/q"}
    transport = {"type": kind, "request": place, "response": place, "config": config}
    write_approvals(standalone_project, json.dumps(transport))
    with pytest.raises(ConfigError, match=rf"pipeline.yaml:\d+: .*{expected}"):
        compile_pipelines([standalone_project / "pipeline.yaml"])


def test_settings_that_only_fail_together_are_reported_once(project):
    with closing(Kafka()) as kafka:
        write_approvals(project, json.dumps(kafka.transport(acks=1)))
        project.write("inbox/a.csv", "id,amount\n1,1\n")
        result = project.tpf("run", "pipeline.yaml", "--processes", 2, expect=2)
    [line] = result.stderr.splitlines()
    assert line.startswith('await.transport.config of "Approve"')
