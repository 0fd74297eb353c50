"""Turns what arrives for an await step into the reply that is stored."""

from typing import Any, NoReturn

from tpf.model.context import Context
from tpf.model.errors import PermanentError, Reject
from tpf.model.interaction import Reply
from tpf.model.text import describe
from tpf.pipeline.plan import AwaitPlan
from tpf.steps.callees import bind_blocking
from tpf.store.completions import Asked
from tpf.telemetry.logs import logger


def reply_of(shapes: AwaitPlan, asked: Asked, payload: Any) -> Reply:
    """Validates a stranger's parsed JSON, and projects it. Blocks while a projector runs."""
    value = (shapes.completion or shapes.reply).decode_value(payload)
    if shapes.projector is not None:
        project, request = bind_blocking(shapes.projector), shapes.request.decode(asked.request)
        try:
            value = shapes.reply.coerce(project(lambda: _context(asked), request, value))
        except Reject as error:
            return Reply(asked.key, None, describe(error))
    return Reply(asked.key, shapes.reply.encode(value))


def same_reply(shapes: AwaitPlan, first: bytes | None, second: bytes | None) -> bool:
    """Equal in value, however it was spelled."""
    if first == second or first is None or second is None:
        return first == second
    try:
        return bool(shapes.reply.decode(first) == shapes.reply.decode(second))
    except PermanentError:
        return False


def _context(asked: Asked) -> Context:
    def reject(_: object, reason: str) -> NoReturn:
        raise Reject(reason)

    def materialize(*_: object) -> NoReturn:
        raise PermanentError("A projector cannot read payloads. Do that in the next step.")

    ids = (str(asked.execution_id or ""), 1, asked.source_key or "", str(asked.key))
    return Context(*ids, reject, materialize, logger)
