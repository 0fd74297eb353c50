"""The API over a harness's node, and a provider that takes webhooks."""

import json
import threading
from contextlib import ExitStack
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tpf.api.listening import listen, url_of
from tpf.store.hints import Hints
from tpf.testing.background import finish

TOKEN = "test-token"
COMPLETE = "/pipeline/interactions/complete"
PENDING = "/pipeline/interactions/pending"

STEPS = """
    from collections.abc import Iterator
    from decimal import Decimal
    from pathlib import Path

    from pydantic import BaseModel

    import tpf


    class Order(BaseModel):
        id: str
        amount: Decimal


    class Decision(BaseModel):
        id: str
        granted: Decimal


    class Vote(BaseModel):
        yes: bool


    def parse(file: Path, ctx: tpf.Context) -> Iterator[Order]:
        for order in tpf.read_records(file, Order):
            if order.amount < 0:
                ctx.reject(order, f"={order.id} is negative")
            else:
                yield order


    def decide(order: Order, vote: Vote) -> Decision:
        return Decision(id=order.id, granted=order.amount if vote.yes else 0)


    def double(order: Order) -> Order:
        return Order(id=order.id, amount=order.amount * 2)
"""


def write_approvals(
    project, transport="{type: interaction-api}", idempotency="{fields: [id]}", more="", step=""
):
    """Orders wait for a decision each. `more` adds to `await`, and `step` to the step."""
    project.write("steps.py", STEPS)
    (project / "inbox").mkdir(exist_ok=True)
    project.write(
        "pipeline.yaml",
        f"""
        appName: approvals
        sources:
          inbox: {{provider: filesystem, location: {{root: ./inbox}}, poll: {{settle: PT0S}}}}
        input: {{from: inbox}}
        output: {{to: outbox}}
        publish:
          outbox: {{provider: filesystem, location: {{root: ./outbox}}, payload: {{format: csv}}}}
        steps:
          - {{name: Parse, service: steps.parse}}
          - name: Approve
            kind: await
            output: steps.Decision
            timeout: PT1H
            idempotency: {idempotency}
            {step}
            await:
              transport: {transport}
              {more}
        """,
    )


def write_doubler(project):
    project.write("steps.py", STEPS)
    project.write(
        "doubler.yaml", "appName: doubler\nsteps: [{name: Double, service: steps.double}]"
    )


def client_of(url, token=TOKEN):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60, verify=False)


@pytest.fixture
def api(harness):
    """`api(h)` serves the API of a harness's node, and gives a client that has the token."""
    from tpf.api.app import create_app
    from tpf.api.server import serving
    from tpf.api.service import Service

    with ExitStack() as stack:

        def start(h):
            node, listener = h.node, stack.enter_context(listen("127.0.0.1", 0))
            settings = replace(node.settings, api_token=TOKEN)
            service = Service(settings, node.database, node.pipelines, Hints(node.database))
            server = serving(create_app(service), listener)
            finish(server.__aenter__())
            stack.callback(lambda: finish(server.__aexit__(None, None, None)))
            return stack.enter_context(client_of(url_of(listener)))

        yield start


class Provider(ThreadingHTTPServer):
    """Records each request, and answers with the status and headers that `respond` gives."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/pay"
        self.transport = (
            f"{{type: webhook, request: {{url: '{self.url}', headers: {{X-Key: k3y}}}}}}"
        )
        self.requests, self.headers = [], []
        self.respond = lambda request: (202, {})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.headers.append(self.headers)
        self.server.requests.append(request)
        status, headers = self.server.respond(request)
        self.send_response(status)
        for name, value in {"Content-Length": "0", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def webhook_provider():
    with Provider() as provider:
        threading.Thread(target=provider.serve_forever, args=[0.02], daemon=True).start()
        yield provider
        provider.shutdown()


def granting(request, **changes):
    """The reply that grants a request in full."""
    order = request["requestPayload"]
    name = "resumeToken" if "resumeToken" in request else "interactionId"
    payload = {"id": order["id"], "granted": order["amount"]}
    return {name: request[name], "responsePayload": payload} | changes
