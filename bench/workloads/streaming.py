"""Streaming entry: inputs of 1 KB are stored, upper-cased and answered, by REST and by gRPC."""

import json
import os
import random
import shutil
import subprocess
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tests.support.machine import free_port
from tests.support.project import Project
from tests.support.streams import events_in, generate_stubs, grpc_channel

TOKEN = "bench-token"


@contextmanager
def _serving(root, url):
    """Yields the ports for HTTP and gRPC, once the workers are up."""
    shutil.copytree(Path(__file__).parents[1] / "pipelines/streaming", root, dirs_exist_ok=True)
    project, ports = Project(root, url), (free_port(), free_port())
    try:
        options = ("--port", ports[0], "--grpc-port", ports[1])
        server = project.start("serve", "pipeline.yaml", *options, env={"TPF_API_TOKEN": TOKEN})
        server.wait_for_log("worker.ready", count=os.cpu_count())
        server.wait_for_log("server.ready")
        yield ports
    finally:
        project.close()


def report(rig):
    count, generator = rig.sized(10_000), random.Random(1)
    texts = [generator.randbytes(512).hex() for _ in range(count)]
    lines = [json.dumps({"text": text}) for text in texts]
    stubs, results = generate_stubs(rig.folder), {}

    def prepare(root):
        results.clear()
        (root / "inputs.ndjson").write_text("\n".join(lines))

    def verify(_):
        assert results == {n: [{"text": text.upper()}] for n, text in enumerate(texts, 1)}

    async def by_curl(root, url):
        with _serving(root, url) as (port, _):
            command = ["curl", "-sSN", "--noproxy", "*", "-H", f"Authorization: Bearer {TOKEN}"]
            command += ["--data-binary", "@inputs.ndjson", "-o", "events.ndjson"]
            start = time.perf_counter()
            address = f"http://127.0.0.1:{port}/pipeline/ingest"
            subprocess.run([*command, address], cwd=root, check=True)
            seconds = time.perf_counter() - start
        events = events_in((root / "events.ndjson").read_text(), "result")
        results.update((event["line"], event["items"]) for event in events)
        return seconds

    async def by_grpc(size, root, url):
        with _serving(root, url) as (_, port), grpc_channel(port) as channel:
            start = time.perf_counter()
            messages = (
                stubs.Inputs(inputs=[stubs.Input(json=line) for line in lines[at : at + size]])
                for at in range(0, count, size)
            )
            metadata = [("authorization", f"Bearer {TOKEN}")]
            answers = list(stubs.Stub(channel).Ingest(messages, metadata=metadata))
            seconds = time.perf_counter() - start
        events = (e for answer in answers for e in answer.events if e.event == "result")
        results.update((event.line, list(map(json.loads, event.items))) for event in events)
        return seconds

    systems = {
        "REST, curl": by_curl,
        "gRPC, 100 to a message": partial(by_grpc, 100),
        "gRPC, 1 to a message": partial(by_grpc, 1),
    }
    rig.compare(f"Streaming entry: {count:,} inputs", count, "inputs", systems, prepare, verify)
