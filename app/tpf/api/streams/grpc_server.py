"""Serves orchestrator.proto on the caller's event loop."""

import asyncio
import hmac
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import grpc  # type: ignore[import-untyped, unused-ignore]

from tpf.api.guards import NO_TOKEN
from tpf.api.service import Service
from tpf.api.streams.events import ITEM_BYTES, Emit, Event, portions
from tpf.api.streams.ingest import Ingest, Input
from tpf.api.streams.messages import Events, Inputs
from tpf.api.streams.schemas import check_schemas
from tpf.api.streams.subscribe import subscribe
from tpf.api.streams.tasks import first_of, together, until_draining
from tpf.model.errors import Outage, TpfError, UsageError
from tpf.runtime.registration import Registered
from tpf.runtime.submission import LARGEST_INPUT
from tpf.telemetry import logs

_SERVICE = "tpf.v1.OrchestratorService"
_OPTIONS = {
    "grpc.so_reuseport": 0,
    "grpc.max_receive_message_length": 2 * LARGEST_INPUT,
    # A window that grew by itself would move a quick client's backlog into our memory.
    "grpc.http2.bdp_probe": 0,
    "grpc.http2.lookahead_bytes": 1 << 20,
}
_STATUS_OF_CODE = {
    "NOT_FOUND": grpc.StatusCode.NOT_FOUND,
    "USAGE": grpc.StatusCode.INVALID_ARGUMENT,
    "BACKLOG_FULL": grpc.StatusCode.RESOURCE_EXHAUSTED,
}
_READ_AHEAD = 1000
_CLOSING_SECONDS = 1

_Call = Callable[[Service, Registered, Any, Emit], Coroutine[Any, Any, None]]


@asynccontextmanager
async def serving_grpc(service: Service, host: str, port: int) -> AsyncIterator[int]:
    """Yields the port."""
    methods = {
        "Ingest": grpc.stream_stream_rpc_method_handler(
            partial(_answer, service, _ingest), Inputs.FromString
        ),
        "Subscribe": grpc.unary_stream_rpc_method_handler(partial(_answer, service, _subscribe)),
    }
    handler = grpc.method_handlers_generic_handler(_SERVICE, methods)
    server = grpc.aio.server(handlers=[handler], options=list(_OPTIONS.items()))
    try:
        bound = server.add_insecure_port(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    except RuntimeError:
        raise UsageError(f"Cannot listen on {host}:{port}. Choose another --grpc-port.") from None
    await server.start()
    try:
        yield bound
    finally:
        await server.stop(_CLOSING_SECONDS)


async def _answer(service: Service, call: _Call, _: object, context: Any) -> None:
    given = dict(context.invocation_metadata())
    scheme, _, token = given.get("authorization", "").partition(" ")
    ours = service.settings.api_token
    if not (
        ours and scheme.lower() == "bearer" and hmac.compare_digest(token.encode(), ours.encode())
    ):
        await context.abort(grpc.StatusCode.UNAUTHENTICATED, NO_TOKEN)
    try:
        if len(service.pipelines) > 1 and "tpf-pipeline" not in given:
            raise UsageError("This server has several pipelines. Add the metadata tpf-pipeline.")
        pipeline = service.pipeline(given.get("tpf-pipeline"))
        ids = (given.get(f"tpf-{side}-schema-id") for side in ("input", "output"))
        check_schemas(pipeline.plan, *ids)
        emit = partial(_write, context, asyncio.Lock())
        await first_of(call(service, pipeline, context, emit), until_draining(service))
    except Outage as error:
        logs.warning("api.unavailable", error=error)
        await context.abort(grpc.StatusCode.UNAVAILABLE, "The database is not available.")
    except TpfError as error:
        status = _STATUS_OF_CODE.get(error.code, grpc.StatusCode.FAILED_PRECONDITION)
        await context.abort(status, str(error))
    if service.draining:
        await context.abort(grpc.StatusCode.UNAVAILABLE, "The server is stopping.")


async def _write(context: Any, turn: asyncio.Lock, events: list[Event]) -> None:
    """In messages that a client's default limit of 4 MiB lets through."""
    sizes = [100 + len(event.message) + sum(map(len, event.items)) for event in events]
    async with turn:
        for part in portions(sizes):
            message = Events(events=[event._asdict() for event in events[part]])
            await context.write(message.SerializeToString())


async def _subscribe(service: Service, pipeline: Registered, _: object, emit: Emit) -> None:
    await subscribe(service, pipeline, emit)


async def _ingest(service: Service, pipeline: Registered, context: Any, emit: Emit) -> None:
    results = dict(context.invocation_metadata()).get("tpf-results") != "false"
    ingest, inbox = Ingest(service, pipeline, emit, results), _Inbox()
    await together(inbox.fill(context), ingest.run(inbox.batches()))


class _Inbox:
    """Reads a little ahead, so that inputs that come one to a message are stored together."""

    def __init__(self) -> None:
        self._waiting: list[Input] = []
        self._size = 0
        self._ended = False
        self._filled = asyncio.Event()
        self._taken = asyncio.Event()

    async def fill(self, context: Any) -> None:
        line = 0
        while (message := await context.read()) is not grpc.aio.EOF:
            for each in message.inputs:
                line += 1
                self._waiting.append(Input(line, body := each.json, each.idempotency_key or None))
                self._size += len(body)
            self._filled.set()
            if len(self._waiting) >= _READ_AHEAD or self._size >= ITEM_BYTES:
                self._taken.clear()
                await self._taken.wait()
        self._ended = True
        self._filled.set()

    async def batches(self) -> AsyncIterator[list[Input]]:
        while self._waiting or not self._ended:
            await self._filled.wait()
            self._filled.clear()
            batch, self._waiting, self._size = self._waiting, [], 0
            self._taken.set()
            yield batch
