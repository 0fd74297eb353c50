"""HTTP responses that are written while their request is still being read.

The status waits for the first event, so that whatever fails before it is a problem document.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile

from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from tpf.api.service import Service
from tpf.api.streams.events import Event
from tpf.api.streams.ingest import Ingest
from tpf.api.streams.ndjson import line_of, read_inputs
from tpf.api.streams.outbox import IN_MEMORY, Outbox
from tpf.api.streams.subscribe import subscribe
from tpf.api.streams.tasks import first_of, together, until_draining
from tpf.runtime.registration import Registered

MEDIA_TYPE = "application/x-ndjson"
_HEADERS = [
    (b"content-type", MEDIA_TYPE.encode()),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]
_STOPPING = Event("error", code="UNAVAILABLE", message="The server is stopping. Connect again.")


class _Streamed(Response):
    def __init__(self, service: Service, pipeline: Registered, request: Request) -> None:
        super().__init__()
        self._service = service
        self._pipeline = pipeline
        self._request = request
        self._started = False
        self._at_line_start = True

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        with suppress(ClientDisconnect):
            await first_of(self._run(), until_draining(self._service))
        last = b""
        if self._service.draining:
            last = b"\n" * (not self._at_line_start) + line_of(_STOPPING)
        await self._write(last, more=False)

    async def _run(self) -> None:
        raise NotImplementedError

    async def _write(self, data: bytes, more: bool = True) -> None:
        if not self._started:
            self._started = True
            await self._send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        await self._send({"type": "http.response.body", "body": data, "more_body": more})
        self._at_line_start = data.endswith(b"\n")

    async def _until_disconnected(self) -> None:
        while (await self._request.receive())["type"] != "http.disconnect":
            pass


class SubscribeResponse(_Streamed):
    async def _run(self) -> None:
        async def emit(events: list[Event]) -> None:
            await self._write(b"".join(map(line_of, events)))

        await first_of(subscribe(self._service, self._pipeline, emit), self._until_disconnected())


class IngestResponse(_Streamed):
    def __init__(
        self,
        service: Service,
        pipeline: Registered,
        request: Request,
        key: str | None,
        results: bool,
    ) -> None:
        super().__init__(service, pipeline, request)
        self._key = key
        self._results = results
        self._has_body = asyncio.Event()

    async def _run(self) -> None:
        with SpooledTemporaryFile(IN_MEMORY) as file:
            outbox = Outbox(file)
            await first_of(together(self._fill(outbox), self._drain(outbox)), self._until_left())

    async def _fill(self, outbox: Outbox) -> None:
        async def emit(events: list[Event]) -> None:
            await outbox.put(b"".join(map(line_of, events)))

        inputs = read_inputs(self._body(), self._pipeline.plan.input.emits, self._key)
        await Ingest(self._service, self._pipeline, emit, self._results).run(inputs)
        outbox.end()

    async def _drain(self, outbox: Outbox) -> None:
        async for chunk in outbox.chunks():
            await self._write(chunk)

    async def _body(self) -> AsyncIterator[bytes]:
        async for chunk in self._request.stream():
            yield chunk
        self._has_body.set()

    async def _until_left(self) -> None:
        await self._has_body.wait()
        await self._until_disconnected()
