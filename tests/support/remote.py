"""What the fixtures of GCS, Azure and SFTP share, and a proxy that makes HTTP stores misbehave."""

import http.client
import random
import socket
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest

from tests.support.machine import wait_until
from tpf.connectors.protocol import Staged

DATA = random.Random(1).randbytes(250)


class Remote:
    """An empty container: `provider`, `location` and `config` for a pipeline file of any process,
    and `put`, `get`, `remove` and `keys`, which act on it as somebody else would."""

    def __init__(self, location, config):
        self.location, self.config, self._stores = location, config, []

    def open(self, location=(), part_size=None, **config):
        """A store on this container. A setting given as None is left out."""
        from tpf.connectors.registry import open_store
        from tpf.connectors.upload_options import UploadOptions

        store = open_store(
            self.provider,
            self.location | dict(location),
            {name: value for name, value in (self.config | config).items() if value is not None},
            base=Path.cwd(),
            upload=UploadOptions.model_construct(part_size_bytes=part_size) if part_size else None,
        )
        self._stores.append(store)
        return store

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for store in self._stores:
            store.close()


def staged_in(store, key, data=DATA, metadata=()):
    upload = store.stage(key, "worker", "text/csv", lambda note: None)
    upload.write(data)
    return upload.finish(dict(metadata))


def inherited(staged):
    return Staged(staged.key, staged.handle, None, staged.content_type, staged.metadata)


def pinned(store, key):
    return store.identify(store.stat(key))


def delivers(request):
    """Whether this request makes `out.csv` visible."""
    if request.method == "POST":
        return "rewriteTo" in request.path or b'"out.csv"' in request.body
    return request.method == "PUT" and request.path.endswith(("out.csv", "out.csv?comp=blocklist"))


@contextmanager
def serving(command, port, **options):
    def listens():
        assert server.poll() is None, f"{command[0]} has exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as server:
        try:
            wait_until(listens)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Proxy(ThreadingHTTPServer):
    """Answers with `self.answer(request)`: (status, headers, body), or None to hang up."""

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Relay)
        self._upstream = urlsplit(upstream)
        self.endpoint = f"http://127.0.0.1:{self.server_port}{self._upstream.path}"
        self.answer = self.forward

    def forward(self, request):
        connection = http.client.HTTPConnection(self._upstream.netloc)
        connection.request(request.method, request.path, request.body, request.headers)
        with connection.getresponse() as reply:
            answer = reply.status, dict(reply.getheaders()), reply.read()
        connection.close()
        return answer


class _Relay(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.answer(Request(self.command, self.path, dict(self.headers), body))
        if answer is not None:
            status, headers, body = answer
            self.send_response_only(status)
            for name, value in headers.items():
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


@pytest.fixture
def proxy_to():
    proxies = []

    def start(upstream):
        proxies.append(Proxy(upstream))
        threading.Thread(target=proxies[-1].serve_forever, args=(0.01,), daemon=True).start()
        return proxies[-1]

    yield start
    for proxy in proxies:
        proxy.shutdown()
        proxy.server_close()
