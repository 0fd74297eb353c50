"""Ingest and Subscribe through a client that protoc generated from the shipped .proto."""

import json
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import grpc
import pytest
from google.protobuf.empty_pb2 import Empty

from tests.support.api import TOKEN
from tests.support.streams import grpc_channel, order, write_billing
from tpf.api.service import Service
from tpf.api.streams import messages
from tpf.api.streams.grpc_server import serving_grpc
from tpf.store.hints import Hints
from tpf.testing.background import finish

AUTHORIZED = [("authorization", f"Bearer {TOKEN}")]


@pytest.fixture
def billing(project, harness, stubs):
    write_billing(project, "{limit: 10, overflow: reject}")
    h = harness()
    settings, database = replace(h.node.settings, api_token=TOKEN), h.node.database
    service = Service(settings, database, h.node.pipelines, Hints(database))
    with ExitStack() as stack:
        server = serving_grpc(service, "127.0.0.1", 0)
        port = finish(server.__aenter__())
        stack.callback(lambda: finish(server.__aexit__(None, None, None)))
        stub = stubs.Stub(stack.enter_context(grpc_channel(port)))

        def ingest(*inputs, metadata=AUTHORIZED):
            inputs = [{"json": each} if isinstance(each, str) else each for each in inputs]
            answers = stub.Ingest(iter([stubs.Inputs(inputs=inputs)]), metadata=metadata)
            return [event for message in answers for event in message.events]

        yield SimpleNamespace(h=h, stub=stub, ingest=ingest, service=service)


def test_the_server_has_the_fields_of_the_proto(stubs):
    for ours in (messages.Inputs, messages.Events):
        theirs = getattr(stubs, ours.DESCRIPTOR.name)
        fields = [
            [(field.name, field.number) for field in cls.DESCRIPTOR.fields[0].message_type.fields]
            for cls in (ours, theirs)
        ]
        assert fields[0] == fields[1]


def test_each_input_gets_its_outcome_and_a_subscriber_sees_the_output(billing):
    live = billing.stub.Subscribe(Empty(), metadata=AUTHORIZED)
    seen = (event for message in live for event in message.events)
    assert next(seen).event == "live"
    keyed = {"json": order(1), "idempotency_key": "k"}
    with billing.h.working():
        events = billing.ingest(keyed, keyed, "{", order(4, -1))
        assert json.loads(next(seen).items[0])["id"] == "1"
        live.cancel()
        large = billing.ingest(order(5, copies=12, padding=500_000))
    assert sorted((e.line, e.event, e.duplicate, e.code) for e in events) == [
        (1, "accepted", False, ""),
        (1, "result", False, ""),
        (2, "accepted", True, ""),
        (2, "result", False, ""),
        (3, "error", False, "INVALID_DATA"),
        (4, "accepted", False, ""),
        (4, "error", False, "PERMANENT_ERROR"),
    ]
    assert sum(len(event.items) for event in large) == 12


def test_refusals_have_their_status(billing):
    def status(*metadata):
        with pytest.raises(grpc.RpcError) as raised:
            billing.ingest(order(1), metadata=metadata)
        return raised.value.code().name

    assert status() == status(("authorization", "Bearer wrong")) == "UNAUTHENTICATED"
    assert status(*AUTHORIZED, ("tpf-pipeline", "other")) == "NOT_FOUND"
    assert status(*AUTHORIZED, ("tpf-input-schema-id", "0123")) == "FAILED_PRECONDITION"
    assert billing.h.executions() == []
    billing.ingest(*map(order, range(10)), metadata=[*AUTHORIZED, ("tpf-results", "false")])
    assert status(*AUTHORIZED) == "RESOURCE_EXHAUSTED"

    live = billing.stub.Subscribe(Empty(), metadata=AUTHORIZED)
    next(live)
    billing.service.draining = True
    assert live.code().name == "UNAVAILABLE"
