"""Answers every error as an RFC 9457 problem document."""

import json
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tpf.model.errors import NotReady, Outage, RetryAfter, TpfError
from tpf.telemetry import logs

MEDIA_TYPE = "application/problem+json"
_STATUS_OF_CODE = {"NOT_FOUND": 404, "CONFLICT": 409}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Problem(BaseModel):
    type: str
    title: str
    status: int
    detail: str


def problem(
    status: int, detail: str, headers: Mapping[str, str] | None = None, **more: object
) -> Response:
    title = HTTPStatus(status).phrase
    body = {"type": "about:blank", "title": title, "status": status, "detail": detail, **more}
    return Response(
        json.dumps(body), status, {**_HEADERS.get(status, {}), **(headers or {})}, MEDIA_TYPE
    )


async def _answer(_: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return problem(error.status_code, error.detail, error.headers)
        case RequestValidationError():
            found = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5]]
            return problem(422, "; ".join(found)[:2000])
        case Outage() | NotReady():
            # An outage's message names our servers, and some routes are public.
            logs.warning("api.unavailable", error=error)
            return problem(503, "The database or a store is not available. Try again shortly.")
        case RetryAfter():
            return problem(429, str(error), {"Retry-After": str(max(1, round(error.seconds)))})
        case TpfError():
            return problem(_STATUS_OF_CODE.get(error.code, 422), str(error), code=error.code)
        case ClientDisconnect():
            return problem(400, "The body was cut short.")
    return problem(500, "The server failed. Its log says where.")


def install(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, TpfError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _answer)
