"""Stock clients stream through a real `tpf serve`."""

import http.client
import itertools
import json
import subprocess
import time
from contextlib import closing

import psutil

from tests.support.api import TOKEN
from tests.support.machine import free_port, require_program, wait_until
from tests.support.streams import INGEST, events_in, grpc_channel, order, orders, write_billing

COUNT = 10_000
METADATA = [("authorization", f"Bearer {TOKEN}")]
LEVEL = 80 << 20


def serve(project, *options):
    port, grpc_port = free_port(), free_port()
    options = ("--port", port, "--grpc-port", grpc_port, "--processes", 1, *options)
    process = project.start("serve", "pipeline.yaml", *options, env={"TPF_API_TOKEN": TOKEN})
    process.wait_for_log("server.ready")
    return process, port, grpc_port


def until_still(progress):
    """Returns once `progress()` has not moved for a second."""
    last = None
    while (now := progress()) != last or not now:
        last = now
        time.sleep(1)


def test_curl_and_grpcio_each_get_every_result(project, stubs):
    write_billing(project)
    process, port, grpc_port = serve(project)
    expected = {n: str(n) for n in range(1, COUNT + 1)}
    curl = [require_program("curl"), "-sSN", "--noproxy", "*"]
    curl += ["-H", f"Authorization: Bearer {TOKEN}"]

    file = project.write("orders.ndjson", orders(COUNT, memo="x" * 100))
    upload = ["-H", "Content-Type: application/x-ndjson", "--data-binary", f"@{file}"]
    text = subprocess.check_output([*curl, *upload, f"http://127.0.0.1:{port}{INGEST}"])
    assert {e["line"]: e["items"][0]["id"] for e in events_in(text, "result")} == expected

    with grpc_channel(grpc_port) as channel:
        inputs = (stubs.Inputs(inputs=[{"json": order(n)}]) for n in expected)
        answers = stubs.Stub(channel).Ingest(inputs, metadata=METADATA)
        results = [e for answer in answers for e in answer.events if e.event == "result"]
    assert {e.line: json.loads(e.items[0])["id"] for e in results} == expected

    url = f"http://127.0.0.1:{port}/pipeline/subscribe"
    with subprocess.Popen([*curl, url], stdout=subprocess.PIPE) as subscriber:
        assert json.loads(subscriber.stdout.readline()) == {"event": "live"}
        process.terminate()
        assert json.loads(subscriber.stdout.read())["code"] == "UNAVAILABLE"
    assert (subscriber.returncode, process.wait()) == (0, 0)
    assert "Traceback" not in process.log


def test_memory_stays_level_while_a_client_never_reads(project, stubs):
    write_billing(project)
    process, port, grpc_port = serve(project)
    server, count, large = psutil.Process(process.pid), 1500, {"padding": 100_000}
    before = server.memory_info().rss

    def succeeded():
        return project.sql("SELECT count(*) FROM tpf.executions WHERE status = 'SUCCEEDED'")[0][0]

    with grpc_channel(grpc_port) as channel, closing(connection(port)) as client:
        inputs = [stubs.Inputs(inputs=[{"json": order(n, **large)} for n in range(count)])]
        call = stubs.Stub(channel).Ingest(iter(inputs), metadata=METADATA)
        client.request("POST", INGEST, orders(count, **large), dict(METADATA))
        wait_until(lambda: succeeded() >= count)
        until_still(lambda: (succeeded(), server.memory_info().rss >> 22))
        assert server.memory_info().rss - before < LEVEL
        call.cancel()
        assert sum(b'"result"' in line[:20] for line in client.getresponse()) == count


def test_a_client_that_outruns_the_steps_is_made_to_wait(project, stubs):
    write_billing(project, "{limit: 50}")
    process, port, grpc_port = serve(project, "--roles", "api")
    server, line, sent = psutil.Process(process.pid), order(1, memo="x" * 10_000), []
    before = server.memory_info().rss

    def endless():
        while True:
            sent.append(None)
            yield stubs.Inputs(inputs=[{"json": line}])

    with grpc_channel(grpc_port) as channel, closing(connection(port, timeout=1)) as client:
        call = stubs.Stub(channel).Ingest(endless(), metadata=METADATA)
        chunks = itertools.repeat(f"{line}\n".encode(), 20_000)
        try:
            client.request("POST", INGEST, chunks, dict(METADATA))
        except TimeoutError:
            until_still(lambda: len(sent))
        assert next(chunks, None) is not None
        assert server.memory_info().rss - before < LEVEL
        call.cancel()
    assert project.sql("SELECT count(*) FROM tpf.executions")[0][0] == 50


def connection(port, timeout=60):
    return http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)
