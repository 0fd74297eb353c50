"""Drives `tpf serve`: starts its roles in order, and drains them when it is told to stop."""

import asyncio
import gc
import socket
from contextlib import AsyncExitStack
from dataclasses import replace

from tpf.api.app import create_app
from tpf.api.listening import check_reachable, url_of, webhooks
from tpf.api.server import serving
from tpf.api.service import Service
from tpf.cli.launch import Launch
from tpf.model.backoff import backoff
from tpf.model.errors import Outage, UsageError
from tpf.runtime import scrape
from tpf.settings import Settings
from tpf.store import secrets
from tpf.store.hints import Hints
from tpf.telemetry import logs
from tpf.workers.node import Node, Stop


async def serve_until_stopped(
    launched: Launch,
    roles: set[str],
    listener: socket.socket,
    accept_changes: bool,
    grpc_port: int | None = None,
) -> None:
    stop, settings, url = Stop(), launched.settings, url_of(listener)
    modules = ["health"]
    if settings.public_url is None and "worker" in roles and webhooks(launched.plans):
        check_reachable(url, launched.plans)
        settings = replace(settings, public_url=url)
        modules.append("completion")
    app = create_app(only=None if "api" in roles else modules)
    # The database closes last, after the requests that use it.
    async with AsyncExitStack() as opened, serving(app, listener):
        opening = asyncio.create_task(_open(opened, settings, launched, accept_changes))
        asked = asyncio.create_task(stop.asked.wait())
        await asyncio.wait([opening, asked], return_when=asyncio.FIRST_COMPLETED)
        if opening.cancel():
            await asyncio.wait([opening])
            return
        node, settings = opening.result()
        hints = Hints(node.database)
        app.state.service = service = Service(settings, node.database, node.pipelines, hints)
        async with AsyncExitStack() as working:
            if grpc_port is not None:
                from tpf.api.streams.grpc_server import serving_grpc

                host = listener.getsockname()[0]
                await working.enter_async_context(serving_grpc(service, host, grpc_port))
            if "worker" in roles:
                block = node.working(launched.children, launched.spawn, stop, "info")
                supervisor = await working.enter_async_context(block)
            async with asyncio.TaskGroup() as tasks:
                loops = [hints.listen()]
                if roles != {"api"}:
                    loops.append(node.janitor().run())
                if "poller" in roles:
                    loops += [poller.run(hints) for poller in node.pollers().values()]
                await node.database.warm(3)
                gc.freeze()  # What is loaded stays, and need not be walked at every collection.
                gc.set_threshold(20_000, 20, 20)
                running = [tasks.create_task(loop) for loop in loops]
                logs.info("server.ready", url=url, roles=",".join(sorted(roles)))
                await asked
                service.draining = True
                for task in running:
                    task.cancel()
        if "worker" in roles and supervisor.unfit:
            raise UsageError(supervisor.unfit)


async def _open(
    opened: AsyncExitStack, settings: Settings, launched: Launch, accept_changes: bool
) -> tuple[Node, Settings]:
    """Waits for the database. Returns the node, and its settings with the API token in them."""
    failures = 0
    while True:
        try:
            async with AsyncExitStack() as attempt:
                opening = Node.open(settings, launched.plans, accept_changes=accept_changes)
                node = await attempt.enter_async_context(opening)
                await scrape.resume_counts(node.database)
                token = settings.api_token or await node.database.run(
                    secrets.secret, secrets.API_TOKEN
                )
                opened.push_async_exit(attempt.pop_all())
                return node, replace(node.settings, api_token=token)
        except Outage as error:
            if failures % 10 == 0:
                logs.warning("database.waiting", error=error)
            await asyncio.sleep(backoff(0.1, failures, 2))
            failures += 1
