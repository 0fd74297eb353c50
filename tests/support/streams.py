"""A pipeline that takes values, and a gRPC client generated from the shipped .proto."""

import json
import sys
from importlib import import_module
from importlib.resources import files
from types import SimpleNamespace

import pytest

INGEST = "/pipeline/ingest"

STEPS = """
    from collections.abc import Iterator
    from decimal import Decimal

    from pydantic import BaseModel

    import tpf


    class Order(BaseModel):
        id: str
        amount: Decimal
        copies: int = 1
        padding: int = 0
        memo: str = ""


    class Receipt(BaseModel):
        id: str
        total: Decimal
        padding: str


    def bill(order: Order, ctx: tpf.Context) -> Iterator[Receipt]:
        if order.amount < 0:
            raise tpf.PermanentError("The amount is negative.")
        if order.amount == 0:
            ctx.reject(order, "Nothing to bill")
            return
        for _ in range(order.copies):
            yield Receipt(id=order.id, total=order.amount * 2, padding="x" * order.padding)
"""


def write_billing(project, backlog="{}"):
    project.write("steps.py", STEPS)
    project.write(
        "pipeline.yaml",
        f"""
        appName: billing
        input: {{backlog: {backlog}}}
        steps: [{{name: Bill, service: steps.bill}}]
        """,
    )


def order(number, amount=1, **more):
    return json.dumps({"id": str(number), "amount": amount, **more})


def orders(count, **more):
    return "".join(f"{order(number, **more)}\n" for number in range(1, count + 1)).encode()


def events_in(text, kind=None):
    return [e for e in map(json.loads, text.splitlines()) if kind in (None, e["event"])]


def generate_stubs(folder):
    from grpc_tools import protoc

    ours, standard = files("tpf.api.streams"), files("grpc_tools") / "_proto"
    outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}"]
    assert protoc.main(["", f"-I{ours}", f"-I{standard}", *outputs, "orchestrator.proto"]) == 0
    sys.path.insert(0, str(folder))
    try:
        stub = import_module("orchestrator_pb2_grpc").OrchestratorServiceStub
        return SimpleNamespace(**vars(import_module("orchestrator_pb2")), Stub=stub)
    finally:
        sys.path.remove(str(folder))


def grpc_channel(port):
    import grpc

    return grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)])


@pytest.fixture(scope="session")
def stubs(tmp_path_factory):
    return generate_stubs(tmp_path_factory.mktemp("stubs"))
