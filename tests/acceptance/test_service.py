"""`tpf serve`, `tpf executions` and `tpf token` as real processes."""

import csv
import json
import signal
import socket
from contextlib import suppress

import asyncpg
import httpx
import pytest

from tests.support.api import COMPLETE, PENDING, client_of, granting, write_approvals, write_doubler
from tests.support.machine import free_port, wait_until
from tests.support.postgres import sql


def serve(project, *options, file="pipeline.yaml"):
    port = free_port()
    process = project.start("serve", file, "--port", port, "--processes", 1, *options)
    process.wait_for_log("server.ready")
    return process, f"http://127.0.0.1:{port}"


def statuses(project):
    return [row[0] for row in project.sql("SELECT status FROM tpf.executions ORDER BY id")]


def test_a_parked_approval_survives_a_restart_of_everything(standalone_project):
    project = standalone_project
    write_approvals(project)
    project.write("inbox/a.csv", "id,amount\n1,10.50\n")
    process, url = serve(project)
    token = project.tpf("token").stdout.strip()
    with client_of(url, token) as client:
        wait_until(lambda: client.get("/api/executions?status=WAITING_EXTERNAL").json()["data"])
        [request] = wait_until(lambda: client.get(PENDING).json()["data"])
    process.terminate()  # The embedded Postgres stops with its last user.
    assert process.wait() == 0

    process, url = serve(project)
    with client_of(url, token) as client:
        assert client.post(COMPLETE, json=granting(request)).json()["status"] == "COMPLETED"
        wait_until(lambda: client.get("/api/executions?status=SUCCEEDED").json()["data"])
    assert project.read("outbox/a.csv") == "id,granted\n1,10.50\n"
    assert token not in process.log
    process.terminate()
    process.wait()


@pytest.mark.parametrize("signals", [1, 2])
def test_the_first_signal_drains_and_the_second_hands_back(project, signals):
    project.write(
        "steps.py",
        """
        import pathlib, time

        def slow(text: str) -> str:
            pathlib.Path(__file__).with_name("started").touch()
            while not pathlib.Path(__file__).with_name("go").exists():
                time.sleep(0.02)
            return text
        """,
    )
    project.write("pipeline.yaml", "appName: slow\nsteps: [{name: Slow, service: steps.slow}]")
    project.env["TPF_API_TOKEN"] = "test-token"
    process, url = serve(project)
    with client_of(url) as client:
        client.post("/pipeline/run-async", json="x").raise_for_status()
        wait_until((project / "started").exists)
        process.send_signal(signal.SIGTERM)
        wait_until(lambda: client.get("/health/ready").status_code == 503)
    if signals == 2:
        process.send_signal(signal.SIGTERM)
    else:
        project.write("go", "")
    assert process.wait() == 0
    [row] = project.sql("SELECT status, attempt, failures, losses FROM tpf.executions")
    assert tuple(row) == ("SUCCEEDED" if signals == 1 else "QUEUED", 1, 0, 0)


def test_serve_waits_for_its_database_and_rides_out_an_outage(project, postgres_url):
    name = project.sql("SELECT current_database()")[0][0]

    def take_away():
        statement = f"""DO $$ BEGIN
            PERFORM pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}';
            ALTER DATABASE {name} RENAME TO away_{name};
        END $$"""
        with suppress(asyncpg.ObjectInUseError):
            return sql(postgres_url, statement) == []

    def health(which):
        with suppress(httpx.TransportError):
            return client.get(f"/health/{which}").status_code

    write_doubler(project)
    project.env["TPF_API_TOKEN"], port = "test-token", free_port()
    order = {"id": "1", "amount": 1}
    wait_until(take_away)
    process = project.start("serve", "doubler.yaml", "--port", port, "--processes", 1)
    process.wait_for_log("database.waiting")
    with client_of(f"http://127.0.0.1:{port}") as client:
        for done in (1, 2):
            wait_until(lambda: (health("live"), health("ready")) == (200, 503))
            assert client.post("/pipeline/run-async", json=order).status_code == 503
            sql(postgres_url, f"ALTER DATABASE away_{name} RENAME TO {name}")
            wait_until(lambda: health("ready") == 200)
            wait_until(lambda: client.post("/pipeline/run-async", json=order).is_success)
            wait_until(lambda done=done: statuses(project) == ["SUCCEEDED"] * done)
            if done == 1:
                wait_until(take_away)
    assert [row[0] for row in project.sql("SELECT attempt FROM tpf.executions")] == [1, 1]


def test_a_port_in_use_is_one_line(project):
    write_doubler(project)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = project.tpf("serve", "doubler.yaml", "--port", port, expect=2)
    [line] = result.stderr.splitlines()
    assert f"127.0.0.1:{port}: Address already in use" in line


def test_run_takes_its_webhooks_replies(project, webhook_provider):
    def respond(request):
        with client_of("", token=None) as client:
            client.post(request["callback"]["completionUrl"], json=granting(request))
        return 202, {}

    webhook_provider.respond = respond
    write_approvals(project, webhook_provider.transport)
    project.write("inbox/a.csv", "id,amount\n1,10.50\n")
    assert project.run("--processes", 1)["succeeded"] == 1
    assert project.read("outbox/a.csv") == "id,granted\n1,10.50\n"


def test_replies_from_another_host_need_a_public_url(project):
    from tpf.api.listening import check_reachable
    from tpf.model.errors import UsageError
    from tpf.pipeline.compiler import compile_pipelines

    write_approvals(project, "{type: webhook, request: {url: 'https://pay.invalid/'}}")
    plans = compile_pipelines([project / "pipeline.yaml"])
    check_reachable("http://tpf.invalid:8080", plans)
    with pytest.raises(UsageError, match="TPF_PUBLIC_URL"):
        check_reachable("http://127.0.0.1:8080", plans)


def test_run_prunes_and_imports_no_web_framework(project):
    write_approvals(project)
    project.write("inbox/a.csv", "id,amount\n")
    env = {"PYTHONPROFILEIMPORTTIME": 1, "TPF_RETENTION": 0}
    result = project.tpf("run", "pipeline.yaml", "--processes", 1, env=env)
    assert "asyncpg" in result.stderr
    assert not [name for name in ("fastapi", "sqlalchemy", "aiohttp") if name in result.stderr]
    assert statuses(project) == []


def test_the_executions_commands(project, harness):
    write_approvals(project, more="maxInFlight: 1")
    h = harness()
    h.put("a\x1b[2J.csv", "id,amount\n1,1\ncmd(),-1\n2,2\n3,3\n")
    [waiting] = h.run()
    h.answer(*h.pending(), {"id": "1", "granted": 1})
    h.run()

    def executions(*args, **options):
        return project.tpf("executions", *args, **options).stdout

    assert r"a\x1b[2J.csv" in executions("list")
    assert "Await Approve: 3 requests, 1 unsent, 1 awaited" in executions("show", waiting.id)
    [reject] = csv.DictReader(executions("rejects", waiting.id, "--csv").splitlines())
    assert reject["reason"] == "'=cmd() is negative"
    assert json.loads(reject["item"]) == {"id": "cmd()", "amount": "-1"}
    rows = csv.DictReader(executions("interactions", waiting.id, "--csv").splitlines())
    assert [row["state"] for row in rows] == ["answered", "unanswered", "unsent"]
    executions("cancel", expect=2)
    assert json.loads(executions("cancel", "--key", "a*", "--json")) == {"count": 1}
    executions("retry", waiting.id)
    assert [e["status"] for e in json.loads(executions("list", "--json"))] == ["QUEUED"]


def test_an_empty_list_names_the_state_folder_and_makes_none(standalone_project):
    write_approvals(standalone_project)
    result = standalone_project.tpf("executions", "list", "--json", "--file", "pipeline.yaml")
    assert json.loads(result.stdout) == []
    assert str(standalone_project / ".tpf") in result.stderr
    assert not (standalone_project / ".tpf").exists()
