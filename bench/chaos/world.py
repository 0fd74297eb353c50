"""Starts everything that a run needs, on loopback and in one folder, and stops it again."""

import asyncio
import hashlib
import os
import shutil
import tempfile
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import aiohttp
import asyncpg
import boto3
import psutil
from aiohttp import web

from bench.chaos.checker import AUDIT
from bench.chaos.fleet import ROLES, Server
from bench.chaos.provider import Provider
from bench.chaos.relay import Relay
from bench.chaos.sender import SHARES, Sender
from bench.minio import minio
from tests.support.compose import OwnPostgres
from tests.support.machine import free_port
from tests.support.postgres import remove_embedded_data
from tpf.store import embedded_server
from tpf.store.migrate import migrate

HERE = Path(__file__).parent
LEASE_SECONDS = 2


class World:
    def __init__(self, folder):
        self.folder = folder
        self.traps = folder / "traps"
        self.servers = [Server(role, n, folder) for n, role in enumerate(ROLES)]
        self.api = f"http://127.0.0.1:{self.servers[0].port}"
        self.token = os.urandom(12).hex()
        self.peak_memory = 0

    @asynccontextmanager
    async def running(self, without):
        shutil.copytree(HERE / "pipelines", self.folder, dirs_exist_ok=True)
        for name in ("logs", "traps", "tmp", "state", *(f"in/{f}" for f in (*SHARES, "poison"))):
            (self.folder / name).mkdir(parents=True)
        async with AsyncExitStack() as stack:
            environment = await self._start_services(stack)
            environment |= {
                "PYTHONPATH": str(HERE / "patches"),
                "CHAOS_TRAPS": str(self.traps),
                "CHAOS_WITHOUT": without or "",
                "TMPDIR": str(self.folder / "tmp"),
                "TPF_STATE_DIR": str(self.folder / "tmp" / "state"),
                "TPF_PUBLIC_URL": self.api,
                "TPF_API_TOKEN": self.token,
                "TPF_LEASE_SECONDS": str(LEASE_SECONDS),
                "TPF_LOG_FORMAT": "json",
            }
            inherited = {k: v for k, v in os.environ.items() if not k.startswith("TPF_")}
            loops = [server.keep_running(inherited | environment) for server in self.servers]
            loops += [
                self.provider.reply_for_ever(self.http),
                self._watch(self._log(stack, "seen")),
            ]
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(loop) for loop in loops]
                yield
                for task in tasks:
                    task.cancel()

    async def sql(self, query, *args):
        """Straight to Postgres, and waits while it restarts."""
        while True:
            with suppress(
                OSError,
                asyncpg.InterfaceError,
                asyncpg.OperatorInterventionError,
                asyncpg.PostgresConnectionError,
            ):
                connection = await asyncpg.connect(self.postgres.url)
                try:
                    return await connection.fetch(query, *args)
                finally:
                    connection.terminate()
            await asyncio.sleep(0.2)

    def _log(self, stack, name):
        return stack.enter_context((self.folder / f"{name}.log").open("w", buffering=1))

    async def _start_services(self, stack):
        """Returns the variables by which the engine finds them."""
        self.postgres = OwnPostgres(self.folder / "state")
        stack.callback(remove_embedded_data, self.folder / "state")
        stack.callback(embedded_server.stop, self.postgres.cluster)
        starting = asyncio.ensure_future(asyncio.to_thread(self.postgres.start))
        try:
            endpoint = stack.enter_context(minio(SimpleNamespace(folder=self.folder)))
        finally:
            await starting
        self.s3 = boto3.client("s3")
        self.s3.create_bucket(Bucket="chaos")
        await migrate(self.postgres.url)
        for statement in AUDIT:
            await self.sql(statement)

        # This Postgres asks for no password, so its relay is a socket in a private folder too.
        sockets, name = stack.enter_context(tempfile.TemporaryDirectory()), ".s.PGSQL.5432"
        connect = partial(
            asyncio.open_unix_connection, str(self.postgres.cluster.socket_dir / name)
        )
        self.database = Relay(connect, lambda data: data.endswith(b"COMMIT\0"))
        stack.callback(
            (await asyncio.start_unix_server(self.database.serve, f"{sockets}/{name}")).close
        )

        connect = partial(asyncio.open_connection, "127.0.0.1", urlsplit(endpoint).port)
        self.store = Relay(connect, lambda data: data.startswith((b"PUT /", b"POST /")))
        store = await asyncio.start_server(self.store.serve, "127.0.0.1", 0)
        stack.callback(store.close)

        self.provider, port = Provider(self._log(stack, "provider")), free_port()
        runner = web.ServerRunner(web.Server(self.provider.take), shutdown_timeout=0.1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", port).start()
        self.http = await stack.enter_async_context(aiohttp.ClientSession())
        self.sender = Sender(self.folder, self.s3, self._log(stack, "sent"))
        return {
            "TPF_DATABASE_URL": f"postgresql://tpf@/postgres?host={sockets}&port=5432",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{store.sockets[0].getsockname()[1]}",
            "CHAOS_PROVIDER": f"http://127.0.0.1:{port}/",
        }

    async def _watch(self, log):
        """Reads each output as soon as it appears, as an eager consumer would, and notes memory."""
        seen = defaultdict(set)

        def look():
            for folder in self.folder.glob("out/*"):
                for name in set(os.listdir(folder)) - seen[folder]:
                    if not name.startswith("."):
                        digest = hashlib.sha256((folder / name).read_bytes()).hexdigest()
                        print(folder.name, name, digest, file=log)
                        seen[folder].add(name)
            for process in (each for server in self.servers for each in server.everyone()):
                with suppress(psutil.Error):
                    self.peak_memory = max(self.peak_memory, process.memory_info().rss)

        while True:
            await asyncio.to_thread(look)
            await asyncio.sleep(0.25)
