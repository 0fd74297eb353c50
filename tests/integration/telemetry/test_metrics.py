"""Counts across processes and restarts, what a scrape shows, and the files that name metrics."""

import ast
import os
import re
import subprocess
import sys
import tempfile
import threading

import pytest

from tests.support.compose import samples
from tests.support.machine import CHECKOUT, free_port
from tests.support.postgres import finish
from tpf.runtime.scrape import resume_counts, scrape
from tpf.store.database import Database
from tpf.telemetry import metrics
from tpf.telemetry.catalog import HANDOFF, METRICS
from tpf.testing import Harness

REJECTED = ("rejected_items", (("pipeline", "p"),))


@pytest.fixture
def counting(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(metrics, "recorder", None)
    monkeypatch.setenv("TPF_METRICS_FOLDER", "")
    metrics.start("server")
    return metrics.recorder


@pytest.fixture
def payments(counting, database_url):
    file = CHECKOUT / "config" / "csv-payments" / "pipeline.yaml"
    with Harness(file, database_url=database_url) as harness:
        yield harness


def scraped(harness):
    database = harness.node.database
    return database.start(scrape(database, harness.node.pipelines)).result().decode()


def python(code, **env):
    command = [sys.executable, "-c", f"import os, sys\nfrom tpf.telemetry import metrics\n{code}"]
    return subprocess.run(command, env=os.environ | env, stdout=subprocess.PIPE, text=True).stdout


def test_killed_workers_keep_their_counts_and_share_one_file(counting):
    metrics.count("rejected_items", 1, pipeline="p")
    for _ in range(3):
        python("metrics.count('rejected_items', 10, pipeline='p'); os.kill(os.getpid(), 9)")
    assert counting.totals() == {REJECTED: [31]}
    assert len(list(counting.folder.glob("*.counts"))) == 2


def test_a_restarted_server_resumes_its_own_counts_only(tmp_path):
    def run(name):
        return python(
            f"metrics.start({name!r}); metrics.count('rejected_items', pipeline='p')\n"
            "print(*metrics.recorder.totals().values(), flush=True); os.kill(os.getpid(), 9)",
            TMPDIR=str(tmp_path),
        )

    assert [run(name) for name in "aab"] == ["[1.0]\n", "[2.0]\n", "[1.0]\n"]


def test_old_folders_go_unless_their_server_runs(counting):
    (gone := counting.folder.with_name("gone")).mkdir()
    for folder in (gone, counting.folder):
        os.utime(folder, (0, 0))
    metrics.start("another")
    assert (gone.exists(), counting.folder.exists()) == (False, True)


def test_threads_lose_no_count(counting):
    def count():
        for _ in range(100_000):
            metrics.count("rejected_items", pipeline="p")

    threads = [threading.Thread(target=count) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert counting.totals() == {REJECTED: [400_000]}


def test_endless_label_values_harm_no_other_series(counting):
    metrics.count("rejected_items", pipeline="p")
    for number in range(33_000):
        metrics.count("execution_retries", pipeline="p", reason=str(number))
    metrics.observe("step_duration_seconds", 1e6, pipeline="p", step="s")
    assert set(map(tuple, counting.totals().values())) == {(1,)}


def test_counts_made_on_another_database_are_dropped(payments, counting):
    for expected in ({}, {REJECTED: [1]}):
        metrics.count("rejected_items", pipeline="p")
        payments.node.database.start(resume_counts(payments.node.database)).result()
        assert counting.totals() == expected


def test_a_scrape_follows_an_execution_and_adds_no_series(payments):
    payments.hold("Await Provider")
    payments.poll()
    before = samples(scraped(payments))
    for name, metric in METRICS.items():
        if metric.kind in ("counter", "tally") and metric.subject != HANDOFF:
            assert before.get(f"tpf_{name}_total", "missing") == 0, name

    payments.put("a.csv", "ID,Recipient,Amount,Currency\n1,A,1,EUR\n2,B,2,EUR\n")
    payments.poll()
    now = samples(scraped(payments))
    assert now["tpf_executions"] == now["tpf_executions", "status", "QUEUED"] == 1
    assert now["tpf_oldest_execution_age_seconds", "status", "QUEUED"] > 0

    payments.run(poll=False)
    now = samples(scraped(payments))
    assert now["tpf_executions", "status", "WAITING_EXTERNAL"] == 1
    assert now["tpf_await_requests"] == now["tpf_await_requests", "status", "sent"] == 2

    for request in payments.pending():
        reply = payments.module().Approved(payment=request.payload, reference="r")
        assert [payments.answer(request, reply) for _ in range(2)] == [True, False]
    payments.run(poll=False)
    after = samples(scraped(payments))
    assert after["tpf_object_ingest_submitted_total"] == 1
    assert after["tpf_await_completion_admitted_total"] == 2
    assert after["tpf_object_publish_grouped_items_total"] == 2
    assert after["tpf_executions_ended_total", "status", "SUCCEEDED"] == 1
    assert after["tpf_executions"] == after["tpf_oldest_execution_age_seconds"] == 0
    assert {key for key in after if key not in before and "last_arrival" not in str(key)} == set()


def test_a_histogram_is_cumulative(payments):
    for seconds in (0.001, 0.5, 5000):
        metrics.observe("step_duration_seconds", seconds, pipeline="csv-payments", step="Finalize")
    found, name = samples(scraped(payments)), "tpf_step_duration_seconds"
    assert [found[f"{name}_bucket", "le", le] for le in ("0.001", "1.0", "+Inf")] == [1, 2, 3]
    assert (found[f"{name}_count"], found[f"{name}_sum"]) == (3, 5000.501)


def test_without_postgres_a_scrape_omits_what_is_kept_there(payments):
    async def scrape_without():
        url = f"postgresql://tpf@127.0.0.1:{free_port()}/tpf"
        async with Database.open(url, pooled=False) as database:
            return await scrape(database, payments.node.pipelines)

    metrics.count("rejected_items", 3, pipeline="csv-payments")
    found = samples(finish(scrape_without()).decode())
    assert (found.get("tpf_database_up"), found["tpf_rejected_items_total"]) == (0, 3)
    assert "tpf_object_ingest_submitted_total" not in found


def test_outside_a_server_nothing_is_loaded():
    code = "import tpf.workers.process; metrics.count('rejected_items'); print(*sys.modules)"
    loaded = set(python(code).split())
    assert "tpf.runtime.reporting" in loaded
    assert not loaded & {"prometheus_client", "opentelemetry", "tpf.telemetry.count_files"}


def test_what_is_counted_is_what_is_declared():
    kinds = {"metrics.count": "counter", "metrics.observe": "histogram", "tallies.add": "tally"}
    used = set()
    for file in (*CHECKOUT.glob("app/tpf/**/*.py"), *CHECKOUT.glob("workers/*.py")):
        for call in ast.walk(ast.parse(file.read_text())):
            if isinstance(call, ast.Call) and (kind := kinds.get(ast.unparse(call.func))):
                used.add((call.args[kind == "tally"].value, kind))
    assert used == {(name, m.kind) for name, m in METRICS.items() if m.kind != "gauge"}


def exposed_names():
    suffix = {"counter": "_total", "tally": "_total"}
    return {f"tpf_{name}{suffix.get(m.kind, '')}": m for name, m in METRICS.items()}


def test_the_manual_lists_every_metric_with_its_meaning():
    manual = (CHECKOUT / "docs" / "operating.md").read_text()
    rows = dict(re.findall(r"^\| `(tpf_\w+)` \|.*\| (.+) \|$", manual, re.MULTILINE))
    assert rows == {name: metric.help for name, metric in exposed_names().items()}


@pytest.mark.parametrize("file", ["prometheus/alerts.yml", "grafana/dashboard.json"])
def test_alerts_and_the_dashboard_use_real_metrics(file):
    used = set(re.findall(r"\btpf_\w+", (CHECKOUT / "config" / file).read_text()))
    assert used
    assert {name.removesuffix("_bucket") for name in used} <= set(exposed_names())
