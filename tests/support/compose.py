"""Runs the services of docker-compose.yml as plain processes, on a Postgres that can be killed."""

import os
import shlex
import shutil
import sys
from collections import Counter
from contextlib import suppress

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML

from tests.support.machine import CHECKOUT, free_port, require_program, wait_until
from tests.support.postgres import remove_embedded_data, sql
from tests.support.project import Process
from tpf.store import embedded_cluster, embedded_server

SERVICES = YAML(typ="safe").load(CHECKOUT / "docker-compose.yml")["services"]
PROGRAMS = {"tpf": [sys.executable, "-P", "-m", "tpf"], "python": [sys.executable]}


def samples(exposition):
    """Values by name, and by (name, label, value), each summed over the other labels."""
    found = Counter()
    for family in text_string_to_metric_families(exposition):
        for sample in family.samples:
            for key in (sample.name, *((sample.name, *label) for label in sample.labels.items())):
                found[key] += sample.value
    return found


def get(url, **options):
    """None while nothing answers with success."""
    with suppress(httpx.TransportError):
        response = httpx.get(url, trust_env=False, timeout=20, **options)
        return response if response.is_success else None
    return None


class OwnPostgres:
    def __init__(self, folder):
        self.cluster = embedded_cluster.locate(folder)
        self.url = self.cluster.url

    def start(self):
        embedded_server.ensure_running(self.cluster)

    def kill(self):
        pid = (self.cluster.data / "postmaster.pid").read_text().split()[0]
        server = psutil.Process(int(pid))
        for process in (server, *server.children()):
            with suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.fixture
def own_postgres(tmp_path):
    (tmp_path / "state").mkdir()
    server = OwnPostgres(tmp_path / "state")
    server.start()
    yield server
    embedded_server.stop(server.cluster)
    remove_embedded_data(tmp_path / "state")


@pytest.fixture
def pgbouncer_url(own_postgres, tmp_path):
    """`own_postgres` through PgBouncer in transaction mode, with fewer connections than clients."""
    port, settings = free_port(), tmp_path / "pgbouncer.ini"
    settings.write_text(
        f"[databases]\npostgres = host={own_postgres.cluster.socket_dir} user=tpf\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 4\n"
        "server_round_robin = 1\nserver_login_retry = 1\n"
    )
    user = ["--user", "nobody"] if os.geteuid() == 0 else []
    process = Process([require_program("pgbouncer"), *user, settings], tmp_path / "pgbouncer")
    try:
        process.wait_for_log("process up")
        yield f"postgresql://tpf@127.0.0.1:{port}/postgres"
    finally:
        process.kill_group()


class Stack:
    """Only places are changed: paths, addresses and the database."""

    def __init__(self, root, database_url):
        self.root, self.database_url = root, database_url
        leftovers = shutil.ignore_patterns("outbox", ".tpf", "*.csv")
        for example in ("compose", "csv-payments"):
            source = CHECKOUT / "config" / example
            shutil.copytree(source, root / "config" / example, ignore=leftovers)
        self.folder = root / "config" / "compose"
        self.workers = [f"worker-{n}" for n in range(SERVICES["worker"]["deploy"]["replicas"])]
        self.servers = ["api", "poller", *self.workers]
        self.ports = {name: free_port() for name in (*self.servers, "provider")}
        self.running, self._started = {}, []

    def url(self, name):
        return f"http://127.0.0.1:{self.ports[name]}"

    def _command(self, name):
        return shlex.split(SERVICES[name.partition("-")[0]]["command"])

    def _place(self, text, name):
        for other in ("api", "provider"):
            command = self._command(other)
            port = command[command.index("--port") + 1]
            text = text.replace(f"http://{other}:{port}", self.url(other))
        text = text.replace("0.0.0.0", "127.0.0.1").replace("/var/tmp", str(self.root / name))
        return f"{self.root}{text}" if text.startswith("/config/") else text

    def _spawn(self, name, command):
        given = SERVICES[name.partition("-")[0]]["environment"]
        env = {variable: self._place(value, name) for variable, value in given.items()}
        if "TPF_DATABASE_URL" in env:
            env["TPF_DATABASE_URL"] = self.database_url
        (home := self.root / name).mkdir(exist_ok=True)
        # The one setting that is added: a killed server's work is taken over sooner.
        env |= {"TMPDIR": str(home), "PATH": os.defpath, "TPF_LEASE_SECONDS": "8"}
        arguments = [*PROGRAMS[command[0]], *(self._place(word, name) for word in command[1:])]
        process = Process(arguments, self.root / f"{name}-{len(self._started)}", env=env, cwd=home)
        self._started.append((name, process))
        return process

    def start(self, *names):
        for name in names:
            command = self._command(name)
            command[command.index("--port") + 1] = str(self.ports[name])
            self.running[name] = self._spawn(name, command)
        for name in names:
            self._wait_for(name, "/totals" if name == "provider" else "/health/ready")

    def _wait_for(self, name, path):
        process = self.running[name]
        wait_until(lambda: process.poll() is not None or get(self.url(name) + path))
        assert process.poll() is None, process.log

    def exec(self, name, *command):
        process = self._spawn(name, command)
        assert process.wait(60) == 0, process.log
        return process.output

    def scrape(self, name):
        return wait_until(lambda: get(f"{self.url(name)}/metrics")).text

    def counters(self):
        total = Counter()
        for name in self.servers:
            total.update(samples(self.scrape(name)))
        return total

    def sql(self, query):
        return sql(self.database_url, query)

    def logs(self):
        return {process: process.log for name, process in self._started if name != "provider"}

    def close(self):
        for name, process in self._started:
            process.kill_group()
            print(f"== {name}\n{process.log[-3000:]}")
