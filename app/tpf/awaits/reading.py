"""Reads a unit's replies in order as they arrive, and parks the execution when they stall."""

import threading
from time import monotonic
from typing import Any

from tpf.awaits.gate import Gate
from tpf.flow.scope import Scope, Stream
from tpf.model.context import TimedOut
from tpf.model.errors import InvalidData, PermanentError
from tpf.pipeline.plan import Cardinality
from tpf.pipeline.shapes import Shape
from tpf.store import units
from tpf.store.units import Crossing, Unit

_PAGE_ITEMS = 1000
_PAGE_BYTES = 4 << 20


class Parked(Exception):
    """The execution waits for this unit without a worker."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit


def read(gate: Gate, unit_id: int, scope: Scope, hurry: threading.Event) -> Stream:
    pulse, totals = gate.dispatcher.pulse, gate.totals(scope)
    many = gate.step.cardinality in (Cardinality.ONE_TO_MANY, Cardinality.MANY_TO_MANY)
    position, limit, progress = 0, 64, monotonic()
    while True:
        seen = pulse.count
        scope.check()
        unit, page = gate.database.call(units.read, unit_id, position, limit)
        if unit.broken and (found := _first_broken(gate, unit)):
            raise scope.stop(_unanswered(gate, found), gate.index, found.origin)
        start, size, waiting = position, 1, None
        for crossing in page:
            origin, key, state, payload, error, _ = crossing
            if state == "unsent" or state == "sent":
                waiting = crossing
                break
            position += 1
            payload = payload or b""
            size += len(payload)
            if key is None:
                yield origin, _decode(gate.shapes.passing or gate.step.leaves, payload)
            elif state == "answered" and error is None:
                reply = _decode(gate.shapes.reply, payload)
                for item in reply if many else (reply,):
                    totals.emitted += 1
                    yield origin, item
            elif state == "answered":
                scope.reject(gate.index, origin, _decode(gate.shapes.request, payload), error or "")
            elif state == "timed_out" and gate.step.config.on_timeout == "emit":
                totals.emitted += 1
                yield origin, TimedOut(_decode(gate.shapes.request, payload))
            else:
                raise scope.stop(_unanswered(gate, crossing), gate.index, origin)
        if unit.sealed and position == unit.items:
            return
        if count := position - start:
            limit = max(1, min(_PAGE_ITEMS, 4 * limit, _PAGE_BYTES * count // size))
        if count or waiting is None:
            progress = monotonic()
            if waiting is None and page:
                continue
        elif monotonic() - progress >= gate.patience:
            hurry.set()
            if unit.sealed:
                raise scope.stop(Parked(unit._replace(shared=unit.shared or bool(waiting.foreign))))
        if gate.patience or not unit.sealed:
            pulse.wait(seen, 0.1)


def _decode(shape: Shape, payload: bytes) -> Any:
    try:
        return shape.decode(payload)
    except InvalidData as error:
        raise PermanentError(
            f"A stored value no longer fits the code: {error} Restore the type, or give new "
            "fields defaults, then retry this execution.",
            code="STORED_VALUE_MISMATCH",
        ) from None


def _first_broken(gate: Gate, unit: Unit) -> Crossing | None:
    states = ["failed"] if gate.step.config.on_timeout == "emit" else ["failed", "timed_out"]
    return gate.database.call(units.first_broken, unit.id, states)


def _unanswered(gate: Gate, crossing: Crossing) -> PermanentError:
    if crossing.state == "replaced":
        return PermanentError(
            f"The idempotency key {crossing.key} has since been used for a different request, so "
            "its reply is not this item's.",
            code="IDEMPOTENCY_CONFLICT",
        )
    if gate.for_branches:
        advice = "A retry runs only the children that did not succeed."
        return PermanentError(f"{crossing.error} {advice}", code="BRANCH_FAILED")
    request = f"Request {crossing.key}{gate.keys.label(crossing.payload or b'')}"
    advice = "A retry asks again only for what has no reply."
    if crossing.state == "failed":
        return PermanentError(f"{request} failed: {crossing.error} {advice}", code="REQUEST_FAILED")
    last = f" Its last send failed: {crossing.error}" if crossing.error else ""
    return PermanentError(
        f"{request} had no reply within {gate.step.config.timeout:g} s, so its outcome is "
        f"unknown.{last} {advice}",
        code="AWAIT_TIMEOUT",
    )
