"""The Compose stack, as plain processes: a file of 10,000 payments, through every kind of crash."""

import csv
import json
import os
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from tests.support.compose import SERVICES, Stack, get, samples
from tests.support.machine import CHECKOUT, require_program, wait_until
from tests.support.postgres import sql

ROWS = 10_000


def amount(number):
    return f"{number % 6000 + 1}.00"


def drop(stack, name):
    rows = "".join(f"{n},Quillmere {n},{amount(n)},EUR\n" for n in range(ROWS))
    (stack.folder / "inbox" / name).write_text(f"ID,Recipient,Amount,Currency\n{rows}")


def answered(url):
    return sql(url, "SELECT count(*) FROM tpf.interactions WHERE state = 'answered'")[0][0]


def check_everything(stack, name):
    token = stack.exec("api", "tpf", "token").strip()
    listing = f"{stack.url('api')}/api/executions?status=SUCCEEDED"

    def succeeded():
        response = get(listing, headers={"Authorization": f"Bearer {token}"})
        return response and response.json()["data"]

    [execution] = wait_until(succeeded, timeout=120, interval=0.25)
    assert (execution["sourceKey"], execution["attempt"]) == (name, 1)
    [output] = (stack.folder / "outbox").iterdir()
    with output.open(newline="") as file:
        rows = [(row["id"], row["amount"], row["status"]) for row in csv.DictReader(file)]
    assert rows == [
        (str(n), amount(n), "APPROVED" if n % 6000 < 5000 else "UNAPPROVED") for n in range(ROWS)
    ]
    provider = get(f"{stack.url('provider')}/totals").json()
    assert provider["payments"] == ROWS

    expected = {
        "tpf_object_ingest_submitted_total": 1,
        "tpf_await_completion_admitted_total": ROWS,
        "tpf_object_publish_published_total": 1,
        "tpf_object_publish_grouped_items_total": ROWS,
        "tpf_object_publish_published_bytes_total": output.stat().st_size,
        "tpf_object_publish_write_duration_seconds_count": 1,
        "tpf_executions_ended_total": 1,
        ("tpf_executions_ended_total", "status", "SUCCEEDED"): 1,
        "tpf_executions": 0,
        "tpf_await_requests": 0,
    }
    wait_until(lambda: stack.counters()["tpf_executions_ended_total"])
    counters = stack.counters()
    assert {key: counters[key] for key in expected} == expected

    logs = "".join(stack.logs().values())
    assert "Quillmere" not in logs
    assert token not in logs
    events = [json.loads(line) for line in logs.splitlines()]
    ended = [e["execution_id"] for e in events if e["event"] == "execution.succeeded"]
    assert ended == [execution["id"]]
    return counters, provider


def test_a_dropped_file_comes_out_whole_and_is_counted(tmp_path, empty_database_url):
    with closing(Stack(tmp_path, empty_database_url)) as stack:
        stack.start(*stack.ports)
        drop(stack, "march.csv")
        counters, provider = check_everything(stack, "march.csv")
        assert counters["tpf_await_request_sent_total"] == provider["requests"] == ROWS
        assert counters["tpf_await_completion_dropped_total"] == 0
        lint = [require_program("promtool"), "check", "metrics"]
        subprocess.run(lint, input=stack.scrape(stack.workers[0]), text=True, check=True)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pgbouncer"])
def test_the_same_when_each_part_is_killed_midway(tmp_path, own_postgres, request, pooled):
    url = request.getfixturevalue("pgbouncer_url") if pooled else own_postgres.url

    def past(replies):
        wait_until(lambda: answered(own_postgres.url) >= replies)
        assert answered(own_postgres.url) < ROWS, "The crash would come too late."

    with closing(Stack(tmp_path, url)) as stack:
        stack.start(*stack.ports)
        drop(stack, "march.csv")

        past(500)
        stack.running["api"].kill_group()
        stack.start("api")

        past(answered(own_postgres.url) + 500)
        own_postgres.kill()
        assert samples(stack.scrape("poller"))["tpf_database_up"] == 0
        own_postgres.start()

        past(answered(own_postgres.url) + 500)
        for name in stack.workers:
            stack.running[name].kill_group()
        stack.start(*stack.workers)

        past(answered(own_postgres.url) + 500)
        for name in stack.workers:
            for worker_process in psutil.Process(stack.running[name].pid).children():
                worker_process.kill()

        check_everything(stack, "march.csv")


def test_ports_are_published_to_this_machine_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert ports
    assert all(port.startswith("127.0.0.1:") for port in ports)


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="it changes user")
def test_the_entry_point_becomes_the_folders_owner_and_keeps_only_cap_lease(tmp_path):
    setpriv = require_program("setpriv")
    os.chown(tmp_path, 1234, 4321)
    granted = "".join(f",+{name.lower()}" for name in SERVICES["poller"]["cap_add"])
    as_in_compose = [setpriv, "--no-new-privs", f"--bounding-set=-all{granted}"]
    script = CHECKOUT / "config" / "compose" / "as-owner.sh"
    status = subprocess.check_output(
        [*as_in_compose, script, tmp_path, "cat", "/proc/self/status"], text=True
    )
    found = {line.split(":")[0]: line.split()[1:] for line in status.splitlines()}
    assert (found["Uid"], found["Gid"]) == (["1234"] * 4, ["4321"] * 4)
    assert int(found["CapEff"][0], 16) == int(found["CapPrm"][0], 16) == 1 << 28
