"""What a request must pass before a route sees it: the token, sound text and a size limit."""

import hmac
from typing import Annotated
from urllib.parse import unquote_to_bytes

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tpf.api.problems import problem
from tpf.api.service import Served

LARGEST_BODY = 16 << 20
NO_TOKEN = "Send Authorization: Bearer TOKEN. `tpf token` prints the token."
_UNLIMITED = "tpf.unlimited"
_bearer = HTTPBearer(auto_error=False, description="`tpf token` prints it.")


async def _has_token(
    service: Served, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> bool:
    token = service.settings.api_token
    return bool(token and given and hmac.compare_digest(given.credentials.encode(), token.encode()))


HasToken = Annotated[bool, Depends(_has_token)]


async def require_token(has_token: HasToken) -> None:
    if not has_token:
        raise HTTPException(401, NO_TOKEN)


def lift_body_limit(request: Request) -> None:
    """For a route that reads a stream, and limits each of its records itself."""
    request.scope[_UNLIMITED] = True


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if not _is_text(scope.get("raw_path") or b"") or not _is_text(scope["query_string"]):
            refusal = problem(400, "The URL must be UTF-8 text with no NUL in it.")
            return await refusal(scope, receive, send)
        declared = int(dict(scope["headers"]).get(b"content-length", 0))
        received = 0

        async def limited() -> Message:
            nonlocal received
            check(declared)
            message = await receive()
            received += len(message.get("body", b""))
            check(received)
            return message

        def check(size: int) -> None:
            if size > LARGEST_BODY and _UNLIMITED not in scope:
                raise HTTPException(413, f"A body may be at most {LARGEST_BODY >> 20} MiB.")

        return await self._app(scope, limited, send)


def _is_text(quoted: bytes) -> bool:
    try:
        return "\0" not in unquote_to_bytes(quoted).decode()
    except UnicodeDecodeError:
        return False
