"""Failures reach the error sink, whatever it does at first."""

import importlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import grpc
import pytest
from google.protobuf.json_format import MessageToDict
from grpc_tools import protoc

import tpf.links
from tests.support.linked import of, to

FAILING = ("parse", to("echo", extra="AUX_OPTIONAL"))
EXTRA = {"extra": ["child"]}


@pytest.fixture
def rest_sink():
    """Its URL and the reports that it took. It redirects its first request."""
    taken, calls = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            calls.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if len(calls) > 1:
                taken.extend(calls[-1]["errors"])
            self.send_response(204 if len(calls) > 1 else 302)
            self.send_header("Location", "/login")
            self.end_headers()

        def do_GET(self):
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield f"http://127.0.0.1:{server.server_port}/errors", taken
        server.shutdown()


@pytest.fixture
def grpc_sink(tmp_path, monkeypatch):
    """A stock server generated from the shipped file. It refuses its first call."""
    folder = Path(tpf.links.__file__).parent
    outputs = [f"--python_out={tmp_path}", f"--grpc_python_out={tmp_path}"]
    assert protoc.main(["protoc", f"-I{folder}", *outputs, "error_sink.proto"]) == 0
    monkeypatch.syspath_prepend(tmp_path)
    messages = importlib.import_module("error_sink_pb2")
    taken, calls = [], []

    class Sink:
        def Report(self, request, context):
            calls.append(request)
            if len(calls) == 1:
                context.abort(grpc.StatusCode.UNAVAILABLE, "Starting.")
            taken.extend(map(MessageToDict, request.errors))
            return messages.ErrorReceipt()

    server = grpc.server(ThreadPoolExecutor(1))
    importlib.import_module("error_sink_pb2_grpc").add_ErrorSinkServicer_to_server(Sink(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"grpc://127.0.0.1:{port}", taken
    server.stop(0).wait()


@pytest.mark.parametrize("kind", ["rest", "grpc"])
def test_failures_are_sent_until_the_sink_takes_them(linked, project, request, kind):
    url, taken = request.getfixturevalue(f"{kind}_sink")
    h = linked(*FAILING, children=EXTRA, errorSink={"type": kind, "url": url})
    project.write("refuse-2", "")
    h.put("good", "1 2")
    h.put("bad", "1=x")
    h.run()

    parents = {e.source_key: e for e in of(h, "toy")}
    [child] = [e for e in of(h, "extra") if e.status == "FAILED"]
    assert parents["good"].status == "SUCCEEDED"
    branch, failure = sorted(taken, key=lambda report: report["kind"])
    assert branch.pop("id") != failure["id"]
    assert branch.pop("failedAt").startswith("20")
    assert branch == {
        "kind": "BRANCH_FAILED",
        "pipeline": "extra",
        "executionId": str(child.id),
        "sourceKey": child.source_key,
        "step": "child",
        "errorCode": "PERMANENT_ERROR",
        "errorMessage": child.error,
        "parentPipeline": "toy",
        "parentExecutionId": str(parents["good"].id),
    }
    assert (failure["kind"], failure["sourceKey"]) == ("EXECUTION_FAILED", "bad")
    assert project.sql("SELECT * FROM tpf.chores") == []


def test_the_default_sink_logs_a_failed_optional_branch(linked, project, capsys):
    h = linked(*FAILING, children=EXTRA)
    project.write("refuse-1", "")
    h.put("a", "1")
    parent, child = h.run()
    [line] = [line for line in capsys.readouterr().err.splitlines() if "branch.failed" in line]
    assert str(parent.id) in line
    assert str(child.id) in line
