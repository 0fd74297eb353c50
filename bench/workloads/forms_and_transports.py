"""What each step form and transport costs for an item, beside the plainest hand-written code."""

import gc
import json
import os
import shutil
import statistics
import threading
import time
from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import partial

import uvloop

from bench.minio import own_credentials
from bench.peers import by_hand_forms
from bench.pipelines.forms import steps
from bench.pipelines.forms.steps import Item
from bench.workloads.webhook import Provider
from tests.support.api import TOKEN, client_of
from tests.support.brokers import Kafka, Sqs
from tests.support.machine import free_port
from tests.support.project import Project
from tests.support.s3 import moto_server
from tpf.flow.bridges import wait_for

CARDINALITIES = ("one_to_one", "one_to_many", "many_to_one", "many_to_many")
FORMS = [prefix + name for prefix in ("", "async_") for name in CARDINALITIES]
ITEMS = dict.fromkeys(FORMS, 100_000) | {
    "function": 5000,
    "webhook": 3000,
    "kafka": 5000,
    "sqs": 100,
}


async def _answer(payload):
    return {"n": payload["n"] + 1}


@contextmanager
def _answering(broker):
    """The provider on the broker's far side."""

    def answer():
        while not stop.is_set():
            replies = [
                {
                    "resumeToken": r["resumeToken"],
                    "responsePayload": {"n": r["requestPayload"]["n"] + 1},
                }
                for r in broker.take()
            ]
            broker.reply(*replies)

    stop, thread = threading.Event(), threading.Thread(target=answer)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _transports(stack):
    """By name: the transport's settings, and a context in which its requests are answered."""
    provider = Provider(1000, 2, _answer).listening()
    url = wait_for(provider.__aenter__())
    stack.callback(lambda: wait_for(provider.__aexit__(None, None, None)))
    kafka, sqs = stack.enter_context(closing(Kafka())), Sqs(stack.enter_context(moto_server()))
    return {
        "function": ({"type": "function", "service": "steps.async_one_to_one"}, nullcontext),
        "webhook": ({"type": "webhook", "request": {"url": url}}, nullcontext),
        "kafka": (kafka.transport(), partial(_answering, kafka)),
        "sqs": (sqs.transport(), partial(_answering, sqs)),
    }


def _serve(project, transports):
    shutil.copy(steps.__file__, project.root)
    asks = {"kind": "await", "output": "steps.Item", "idempotency": {"scope": "execution"}}
    middles = {name: {"service": f"steps.{name}"} for name in FORMS}
    middles |= {name: asks | {"await": {"transport": t}} for name, (t, _) in transports.items()}
    for name, middle in middles.items():
        each = [{"service": "steps.make"}, middle, {"service": "steps.total"}]
        named = [{"name": f"Step {n}", **step} for n, step in enumerate(each)]
        project.write(f"{name}.yaml", json.dumps({"appName": name, "steps": named}))
    port, files = free_port(), [f"{name}.yaml" for name in middles]
    server = project.start("serve", *files, "--port", port, env={"TPF_API_TOKEN": TOKEN})
    server.wait_for_log("worker.ready", count=os.cpu_count())
    server.wait_for_log("server.ready")
    return client_of(f"http://127.0.0.1:{port}")


def _by_tpf(project, client, name, count):
    """From admission to success, on the database's clock."""
    answer = client.post("/pipeline/ingest", params={"pipeline": name}, json={"n": count})
    event = json.loads(answer.text.splitlines()[-1])
    query = "SELECT finished_at - created_at FROM tpf.executions WHERE id = $1"
    [[taken]] = project.sql(query, event["executionId"])
    return taken.total_seconds(), event["items"][0]["n"]


def _by_hand(middle, count):
    start = time.perf_counter()
    total = steps.total(uvloop.run(middle(steps.make(Item(n=count)))))
    return time.perf_counter() - start, total.n


def report(rig):
    with own_credentials(), rig.fresh() as (root, url), ExitStack() as stack:
        ours, theirs = _transports(stack), _transports(stack)
        project = stack.enter_context(closing(Project(root, url)))
        client = stack.enter_context(_serve(project, ours))
        gc.freeze()  # Or the hand-written code would pay for walking all that is loaded here.
        print("\nStep forms and transports, with a step before and after\n")
        print("| Form | Items | By hand, µs each | tpf, µs each | Ratio |\n|---|---|---|---|---|")
        for name in (name for name in ITEMS if rig.only in name):
            count, middle = rig.sized(ITEMS[name]), partial(by_hand_forms.step, name)
            providers = (nullcontext, nullcontext)
            if name in ours:
                middle = partial(getattr(by_hand_forms, name), theirs[name][0])
                providers = (theirs[name][1], ours[name][1])
            expected = sum(n * n for n in range(count + 1))
            if name.endswith("many_to_one"):
                expected = sum(range(count))
            systems, medians = (
                (partial(_by_hand, middle), partial(_by_tpf, project, client, name)),
                [],
            )
            for system, provider in zip(systems, providers, strict=True):
                with provider():
                    system(10)
                    seconds, totals = zip(*(system(count) for _ in range(rig.runs)), strict=True)
                assert set(totals) == {expected}, name
                medians.append(statistics.median(seconds) / count * 1e6)
            hand, tpf = medians
            print(
                f"| {name} | {count:,} | {hand:,.1f} | {tpf:,.1f} | {tpf / hand:.1f}x |", flush=True
            )
