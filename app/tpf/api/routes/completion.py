"""Takes replies, from whoever has the API token or the request's resume token."""

import json
from typing import Any

from fastapi import APIRouter, Request, Response

from tpf.api.guards import NO_TOKEN, HasToken
from tpf.api.problems import problem
from tpf.api.service import Served
from tpf.model.errors import InvalidData
from tpf.pipeline.shapes import load_json
from tpf.runtime.completion import MOST_REPLIES, Receipt, Verdict
from tpf.transports.envelope import COMPLETION_PATH

public_router = APIRouter(tags=["interactions"])

_REFUSALS = {
    Verdict.FORGED: 401,
    Verdict.UNKNOWN: 404,
    Verdict.CONFLICT: 409,
    Verdict.EXPIRED: 410,
    Verdict.INVALID: 422,
    Verdict.UNAVAILABLE: 503,
}
_REPLY = {
    "type": "object",
    "properties": {
        "interactionId": {"type": "string", "format": "uuid"},
        "resumeToken": {"type": "string"},
        "responsePayload": {},
    },
    "required": ["responsePayload"],
}
_BODY = {"oneOf": [_REPLY, {"type": "array", "items": _REPLY, "maxItems": MOST_REPLIES}]}
_DESCRIPTION = {
    "requestBody": {"required": True, "content": {"application/json": {"schema": _BODY}}},
    "security": [{}],
}


@public_router.post(
    COMPLETION_PATH,
    openapi_extra=_DESCRIPTION,
    responses={207: {"description": "Some replies of an array were refused."}},
)
async def complete(service: Served, trusted: HasToken, request: Request) -> Response:
    """One reply, or an array of them. Answers each with `status` and `duplicate`."""
    try:
        body = load_json(await request.body())
        entries = body if isinstance(body, list) else [body]
        receipts = await service.completions.complete(entries, trusted=trusted)
    except InvalidData as error:
        if trusted:
            raise
        return problem(422, str(error)) if b"resumeToken" in await request.body() else _no_token()
    verdicts = {receipt.verdict for receipt in receipts}
    if not trusted and verdicts <= {Verdict.FORGED}:
        return _no_token()
    if isinstance(body, list) and Verdict.UNAVAILABLE not in verdicts:
        status = 200 if verdicts.isdisjoint(_REFUSALS) else 207
        return _json([_shown(receipt) for receipt in receipts], status)
    # For an array, a 503 makes the sender try it all again, which is safe.
    receipt = next((r for r in receipts if r.verdict is Verdict.UNAVAILABLE), receipts[0])
    if receipt.verdict in _REFUSALS:
        return problem(_REFUSALS[receipt.verdict], receipt.detail or "", code=receipt.verdict)
    return _json(_shown(receipt), 200)


def _no_token() -> Response:
    detail = f"The reply needs its own request's resumeToken, unchanged. Or: {NO_TOKEN}"
    return problem(401, detail, code=Verdict.FORGED)


def _shown(receipt: Receipt) -> dict[str, Any]:
    duplicate = receipt.verdict is Verdict.DUPLICATE
    shown = {
        "interactionId": str(receipt.key) if receipt.key else None,
        "status": Verdict.COMPLETED if duplicate else receipt.verdict,
        "duplicate": duplicate,
    }
    return shown | {"detail": receipt.detail} if receipt.detail else shown


def _json(content: object, status: int) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")
