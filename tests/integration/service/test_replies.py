"""Webhooks, and the outcome of every kind of reply."""

import json
import sys
import time
from email.utils import formatdate
from uuid import uuid4

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.api import COMPLETE, PENDING, client_of, granting, write_approvals
from tpf.model.interaction import Request
from tpf.telemetry import metrics
from tpf.transports.tokens import GRACE_SECONDS, Tokens
from tpf.transports.webhook import retry_after

TWO = "id,amount\n1,10.50\n2,7\n"


@pytest.fixture
def counted(monkeypatch):
    """The reasons of dropped replies, and the names of the other counts of completions."""
    seen = []

    def count(name, amount=1, /, **labels):
        if name.startswith("await_completion"):
            seen.extend([labels.get("reason", name.removeprefix("await_completion_"))] * amount)

    monkeypatch.setattr(metrics, "count", count)
    return seen


@pytest.fixture
def hooked(project, harness, api, webhook_provider):
    def start(**options):
        write_approvals(project, webhook_provider.transport, **options)
        h = harness()
        h.put("a.csv", TWO)
        h.poll()
        return h, client_of(api(h).base_url, token=None)

    return start


def sent(h, provider, count=2):
    with h.working() as wait:
        wait(lambda: len(provider.requests) >= count)
    return sorted(provider.requests, key=lambda request: request["requestPayload"]["id"])


def test_a_reply_before_the_send_returns(hooked, webhook_provider, counted):
    h, client = hooked()
    answers = []

    def respond(request):
        answers.append(client.post(COMPLETE, json=granting(request)).json()["status"])
        return 500, {}

    webhook_provider.respond = respond
    assert [e.status for e in h.run()] == ["SUCCEEDED"]
    assert h.outputs() == {"a.csv": b"id,granted\n1,10.50\n2,7\n"}
    assert (answers, counted) == (["COMPLETED"] * 2, ["early_held"] * 2)
    headers, request = webhook_provider.headers[0], webhook_provider.requests[0]
    assert headers["X-Key"] == "k3y"
    assert request["idempotencyKey"] in [h["Idempotency-Key"] for h in webhook_provider.headers]


def test_each_bad_reply_has_one_counted_outcome(hooked, webhook_provider, counted):
    h, client = hooked()
    first, second = sent(h, webhook_provider)
    tokens, payload = Tokens(h.node.settings.signing_key), b'{"id":"1","amount":"10.50"}'
    [pending, _] = h.pending()

    def token(key=pending.key, payload=payload, deadline=None, tokens=tokens):
        return tokens.issue(Request(key, uuid4(), "", payload, deadline or time.time(), 1, 0))

    def outcome(**changes):
        counted.clear()
        status = client.post(COMPLETE, json=granting(first, **changes)).status_code
        return status, *counted

    named = first["interactionId"]
    assert outcome(resumeToken=None, interactionId=named) == (401, "forged")
    assert outcome(resumeToken=second["resumeToken"], interactionId=named) == (401, "forged")
    assert outcome(resumeToken=token(tokens=Tokens("another key"))) == (401, "forged")
    assert outcome(resumeToken=token(deadline=time.time() - GRACE_SECONDS - 9)) == (410, "expired")
    assert outcome(resumeToken=token(key=uuid4())) == (404, "unknown")
    assert outcome(resumeToken=token(payload=b"{}")) == (404, "unknown")
    assert outcome(responsePayload={"id": "1", "granted": "much"}) == (422, "invalid")
    assert len(h.pending()) == 2
    assert outcome(resumeToken=token()) == (200, "early_held")
    assert outcome(responsePayload={"id": "1", "granted": 10.5}) == (200, "duplicate")
    assert outcome(responsePayload={"id": "1", "granted": 1}) == (409, "conflict")

    other = granting(second, responsePayload={"id": "2", "granted": 0})
    answer = client.post(COMPLETE, json=[granting(second), granting(second), other, 5])
    assert answer.status_code == 207
    assert [(r["status"], r["duplicate"]) for r in answer.json()] == [
        ("COMPLETED", False),
        ("COMPLETED", True),
        ("CONFLICT", False),
        ("FORGED", False),
    ]
    h.run()
    assert h.outputs() == {"a.csv": b"id,granted\n1,10.50\n2,7\n"}


def test_a_late_reply_is_stored_and_a_retry_uses_it(hooked, webhook_provider, counted):
    h, client = hooked()
    first, second = sent(h, webhook_provider)
    client.post(COMPLETE, json=granting(second))
    h.time_out(*h.pending())
    [failed] = h.run()
    assert failed.error_code == "AWAIT_TIMEOUT"
    counted.clear()
    assert client.post(COMPLETE, json=granting(first)).json()["status"] == "LATE"
    assert counted == ["late"]
    assert [e.status for e in h.retry(failed)] == ["SUCCEEDED"]
    assert len(webhook_provider.requests) == 2


def test_a_refused_send_is_repeated_under_its_key(project, hooked, webhook_provider):
    h, _ = hooked()
    webhook_provider.respond = lambda request: (
        (503, {}) if request["requestPayload"]["id"] == "1" else (429, {"Retry-After": "900"})
    )
    requests = sent(h, webhook_provider, 6)
    assert [r["requestPayload"]["id"] for r in requests].count("2") == 1
    assert len({r["idempotencyKey"] for r in requests}) == 2
    query = (
        "SELECT resend_at - sent_at >= '900 s', failures FROM tpf.interactions WHERE position = 2"
    )
    assert tuple(project.sql(query)[0]) == (True, 0)


@pytest.mark.parametrize(("status", "sends"), [(307, 1), (400, 1), (500, 3)])
def test_a_send_that_cannot_succeed_fails_the_execution(hooked, webhook_provider, status, sends):
    h, _ = hooked(step="retry: {attempts: 3}", more="maxInFlight: 1")
    webhook_provider.respond = lambda _: (status, {"Location": webhook_provider.url})
    [failed] = h.run()
    assert failed.error_code == "REQUEST_FAILED"
    assert f"HTTP {status}" in failed.error
    assert len(webhook_provider.requests) == sends


def test_a_projector_builds_the_output(project, harness, api):
    write_approvals(project, more="completion: {type: steps.Vote, projector: steps.decide}")
    h = harness()
    client = api(h)
    h.put("a.csv", TWO)
    h.run()
    pending = client.get(PENDING).json()["data"]
    assert client.post(COMPLETE, json=granting(pending[0])).status_code == 422
    for request, yes in zip(pending, (True, False), strict=True):
        client.post(COMPLETE, json=granting(request, responsePayload={"yes": yes}))
    h.run()
    assert h.outputs() == {"a.csv": b"id,granted\n1,10.50\n2,0\n"}


PLUGIN = """
    import asyncio, json
    from tpf.model.interaction import Accepted

    class Echo:
        capacity, attempts = 10, None

        def __init__(self, binding):
            self.binding, self.tasks = binding, []

        def send(self, requests, report):
            for request in requests:
                sent = json.loads(self.binding.envelope(request))
                reply = '{"resumeToken": "%s", "responsePayload": {"id": "x", "granted": %s}}'
                message = reply % (sent["resumeToken"], self.binding.config.config["grant"])
                self.tasks.append(asyncio.create_task(self.binding.complete(message.encode())))
                report(Accepted(request.key))

        async def close(self):
            await asyncio.gather(*self.tasks)
"""


def test_a_package_adds_a_transport(project, harness, monkeypatch):
    project.write("site/echo_transport.py", PLUGIN)
    project.write("site/echo-1.dist-info/METADATA", "Name: echo\nVersion: 1\n")
    points = "[tpf.transports]\necho = echo_transport:Echo\n"
    project.write("site/echo-1.dist-info/entry_points.txt", points)
    monkeypatch.setattr(sys, "path", [str(project / "site"), *sys.path])
    write_approvals(project, "{type: echo, config: {grant: '0.1000000000000000000001'}}")
    h = harness()
    h.put("a.csv", "id,amount\n1,1\n")
    h.run()
    assert h.outputs() == {"a.csv": b"id,granted\nx,0.1000000000000000000001\n"}


@settings(derandomize=True, database=None)
@given(st.integers(0, 64), st.text(max_size=2))
def test_no_edit_of_a_token_is_accepted(at, text):
    tokens, key = Tokens("key"), uuid4()
    token = tokens.issue(Request(key, key, "", json.dumps({}).encode(), 1e9, 1, 0))
    edited = token[:at] + text + token[at + 1 :]
    assert tokens.read(token).key == key
    assert (tokens.read(edited) is None) == (edited != token)


def test_retry_after_is_seconds_or_a_date():
    now = 1_800_000_000
    headers = ["7", formatdate(now + 60, usegmt=True), "", "soon", "-1", "nan", "1e99"]
    assert [retry_after(h, now) for h in headers] == [7, 60, None, None, None, None, 7 * 86400]
