"""The JSON in which a request leaves, whatever carries it."""

import json

from tpf.model.interaction import Request
from tpf.transports.tokens import Tokens

COMPLETION_PATH = "/pipeline/interactions/complete"


def envelope(tokens: Tokens, step: str, completion_url: str | None, request: Request) -> bytes:
    key = str(request.key)
    head: dict[str, object] = {
        "executionId": str(request.execution_id),
        "interactionId": key,
        "stepId": step,
        "idempotencyKey": key,
        "deadlineEpochMs": int(request.deadline * 1000),
        "resumeToken": tokens.issue(request),
    }
    if completion_url is not None:
        head["callback"] = {"completionUrl": completion_url}
    return b'%s, "requestPayload": %s}' % (json.dumps(head).encode()[:-1], request.payload)
