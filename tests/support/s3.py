"""S3 servers on this machine, and a proxy that makes them misbehave."""

import http.client
import os
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.machine import free_port, require_program, wait_until


@dataclass
class S3Bucket:
    """An empty bucket. The credentials are the ones that conftest puts in the environment."""

    name: str
    endpoint: str

    @cached_property
    def client(self):
        import boto3
        from botocore.config import Config

        plain = Config(request_checksum_calculation="when_required")
        return boto3.client("s3", endpoint_url=self.endpoint, config=plain)

    def store(self, prefix="", upload=None, **config):
        from tpf.connectors import registry

        location = {"bucket": self.name, "prefix": prefix}
        config = {"endpoint": self.endpoint} | config
        return registry.open_store("s3", location, config, base=Path(), upload=upload)

    def put(self, key, data, **headers):
        self.client.put_object(Bucket=self.name, Key=key, Body=data, **headers)

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def keys(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return sorted(found["Key"] for page in pages for found in page.get("Contents", ()))

    def open_uploads(self, key=""):
        """MinIO lists reliably only for a whole key."""
        listed = self.client.list_multipart_uploads(Bucket=self.name, Prefix=key)
        return [upload["UploadId"] for upload in listed.get("Uploads", ())]


def new_bucket(endpoint):
    bucket = S3Bucket(f"test-{uuid.uuid4().hex}", endpoint)
    bucket.client.create_bucket(Bucket=bucket.name)
    return bucket


@contextmanager
def _serving(command, port, ready_path, **variables):
    def ready():
        assert server.poll() is None, f"{command[0]} exited with {server.returncode}"
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
            try:
                connection.request("GET", ready_path)
                return connection.getresponse().status == 200
            except OSError:
                return False

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | variables, **quiet) as server:
        try:
            wait_until(ready)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def minio_server(program, folder):
    """A context manager that gives the endpoint."""
    port = free_port()
    return _serving(
        [program, "server", "--address", f"127.0.0.1:{port}", "--certs-dir", folder, folder],
        port,
        "/minio/health/cluster",
        MINIO_ROOT_USER=os.environ["AWS_ACCESS_KEY_ID"],
        MINIO_ROOT_PASSWORD=os.environ["AWS_SECRET_ACCESS_KEY"],
        MINIO_UPDATE="off",
        MINIO_BROWSER="off",
    )


def moto_server():
    """A context manager that gives the endpoint. It serves SQS too."""
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    return _serving(command, port, "/")


@pytest.fixture(scope="session")
def moto_endpoint():
    with moto_server() as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def minio_endpoint(tmp_path_factory):
    with minio_server(require_program("minio"), tmp_path_factory.mktemp("minio")) as endpoint:
        yield endpoint


@pytest.fixture
def moto_bucket(moto_endpoint):
    return new_bucket(moto_endpoint)


@pytest.fixture
def minio_bucket(minio_endpoint):
    return new_bucket(minio_endpoint)


@pytest.fixture(params=["moto", "minio"])
def s3_bucket(request):
    """Runs the test on both servers."""
    return request.getfixturevalue(f"{request.param}_bucket")


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        for fault in self.server.faults:
            method, text, act = fault
            if method == self.command and text in self.path:
                self.server.faults.remove(fault)
                return act(self)
        return self.answer(*self.forward())

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def forward(self):
        with closing(http.client.HTTPConnection(self.server.upstream)) as connection:
            del self.headers["Expect"]
            connection.request(self.command, self.path, self.body, dict(self.headers))
            reply = connection.getresponse()
            return reply.status, reply.read(), reply.getheaders()

    def answer(self, status, body, headers=None):
        self.send_response_only(status)
        for name, value in headers or [("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def hang_up(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)


class S3Proxy(ThreadingHTTPServer):
    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream = upstream.removeprefix("http://")
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.faults = []

    def once(self, method, text, act):
        """`act` handles the next such request whose path and query hold `text`."""
        self.faults.append((method, text, act))


@pytest.fixture
def s3_proxy(moto_endpoint):
    with S3Proxy(moto_endpoint) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield proxy
        proxy.shutdown()
    assert not proxy.faults, "a fault was never reached"
