"""What a server and `tpf run` write to stderr and to a collector, and what they keep out."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.machine import free_port

PIPELINE = """
    appName: cards
    sources:
      inbox: {provider: filesystem, location: {root: ./inbox}, poll: {settle: PT0S}}
    input: {from: inbox}
    retry: {attempts: 2, backoff: PT0.01S}
    steps: [{name: Charge, service: steps.charge}]
"""
STEPS = """
    import logging

    import tpf

    def charge(text: str, ctx: tpf.Context) -> str:
        if text.startswith("fine"):
            ctx.log.info("charged", cents=5)
            logging.getLogger("bank").warning("Slow %s", "today")
            return text
        if text.startswith("invalid"):
            raise tpf.PermanentError(f"Bad card {text}")
        try:
            return str(int(text))
        except ValueError as error:
            raise RuntimeError(f"No card {text}") from error
"""


@pytest.fixture
def cards(project):
    project.write("pipeline.yaml", PIPELINE)
    project.write("steps.py", STEPS)
    for name in ("fine", "invalid", "broken"):
        project.write(f"inbox/{name}", f"{name} 4111-PRIVATE")
    return project


@pytest.fixture
def collector():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.extend(ExportTraceServiceRequest.FromString(body).resource_spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


def test_a_server_logs_ids_and_frames_and_leaves_messages_in_the_database(cards):
    server = cards.start("serve", "pipeline.yaml", "--processes", 1, "--port", free_port())
    server.wait_for_log("execution.failed", count=2)
    server.wait_for_log("execution.succeeded")
    assert "PRIVATE" not in server.log
    lines = [json.loads(line) for line in server.log.splitlines()]
    events = {(line["event"], line.get("source_key")): line for line in lines}
    stored = {row["source_key"]: row for row in cards.sql("SELECT * FROM tpf.executions")}

    assert events["execution.succeeded", "fine"]["execution_id"] == str(stored["fine"]["id"])
    assert events["charged", None]["execution_id"] == str(stored["fine"]["id"])
    assert events["library.log", None]["message"] == "Slow today"
    assert "exception" not in events["execution.failed", "invalid"]
    for event in ("execution.retrying", "execution.failed"):
        line = events[event, "broken"]
        assert (line["code"], line["step"]) == ("STEP_ERROR", "Charge")
        for part in ("RuntimeError", "ValueError", "steps.py", "in charge"):
            assert part in line["exception"]
    assert "No card broken 4111-PRIVATE" in stored["broken"]["error_message"]


def test_a_run_shows_a_retried_exception_and_exports_its_spans(cards, collector):
    url, received = collector
    cards.write("inbox/\x1b[2Jbroken", "?")
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "TPF_LOG_FORMAT": "console"}
    result = cards.tpf("run", "pipeline.yaml", expect=1, env=env)
    retries = [line for line in result.stderr.splitlines() if "execution.retrying" in line]
    assert any("No card broken" in line for line in retries)
    assert len(retries) == 2
    assert "\x1b" not in result.stderr

    assert "PRIVATE" not in str(received)
    spans = [span for each in received for scope in each.scope_spans for span in scope.spans]
    steps = {span.parent_span_id: span for span in spans if span.name == "Charge"}
    found = []
    for span in (span for span in spans if span.name == "execution cards"):
        values = {each.key: each.value.string_value for each in span.attributes}
        step = steps[span.span_id]
        assert span.start_time_unix_nano <= step.start_time_unix_nano <= span.end_time_unix_nano
        if values["tpf.source.key"].isprintable():
            found.append(
                (values["tpf.source.key"], values["tpf.execution.status"], step.status.message)
            )
    assert sorted(found) == [
        ("broken", "FAILED", "STEP_ERROR"),
        ("broken", "WAIT_RETRY", "STEP_ERROR"),
        ("fine", "SUCCEEDED", ""),
        ("invalid", "FAILED", "PERMANENT_ERROR"),
    ]
