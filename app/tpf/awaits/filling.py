"""Stores the items that reach an await step, and seals its unit when they end."""

import threading
from contextlib import suppress
from functools import partial

from tpf.awaits.gate import Gate
from tpf.awaits.keys import Repeated
from tpf.flow.bridges import produced_by_thread
from tpf.flow.channel import Channel
from tpf.flow.scope import MANY_RECORDS, Scope, Stream
from tpf.model.errors import PermanentError
from tpf.pipeline.plan import Cardinality
from tpf.store import requests, units
from tpf.store.requests import Item
from tpf.telemetry import metrics

LARGEST_ITEM = 128 << 20
_CHUNK_ITEMS = 1000
_CHUNK_BYTES = 4 << 20


def fill(gate: Gate, unit_id: int, upstream: Stream, scope: Scope, hurry: threading.Event) -> None:
    """Until `hurry` is set, a streaming unit reads no further ahead than one window."""
    database, claim, pulse = gate.database, scope.claim, gate.dispatcher.pulse
    window = gate.config.max_in_flight if gate.streaming else None
    chunk = min(window or _CHUNK_ITEMS, _CHUNK_ITEMS)
    match = partial(gate.keys.match, claim=claim, unit_id=unit_id)
    append = partial(requests.append, kept=bool(gate.idempotency.fields))
    matched = 0

    def store(items: list[Item]) -> requests.Appended:
        if not matched:
            with suppress(requests.KeyTaken):
                return database.call(append, claim, gate.id, unit_id, items, match=None)
        return database.call(append, claim, gate.id, unit_id, items, match=match)

    with produced_by_thread(partial(_encode, gate, upstream, scope, chunk), chunk) as channel:
        while items := channel.take():
            scope.check()
            try:
                added = store(items)
            except Repeated as repeat:
                raise _explain(gate, unit_id, repeat, items) from None
            matched += added.matched
            if added.reused:
                metrics.count("await_reply_reused", added.reused, **gate.labels)
            if gate.streaming:
                gate.dispatcher.wake()
                pulse.beat()
            unsent, seen = added.unsent, pulse.count
            while window is not None and unsent > window and not hurry.is_set():
                pulse.wait(seen, 0.05)
                scope.check()
                seen = pulse.count
                unsent = database.call(units.get, unit_id).unsent
    scope.check()
    # Two requests that both matched another execution's interaction have not met so far.
    may_repeat = matched > 1 and gate.idempotency.on_duplicate == "fail"
    if may_repeat and (positions := database.call(units.first_repeat, unit_id)):
        raise _explain(gate, unit_id, Repeated(positions[0], positions[1]), [])
    gate.before_seal(scope)
    scope.flush()
    database.call(units.seal, claim, gate.id, unit_id, scope.totals_json(gate.index + 1))
    gate.dispatcher.wake()
    pulse.beat()


def _explain(gate: Gate, unit_id: int, repeat: Repeated, unstored: list[Item]) -> PermanentError:
    origins = {item.position: item.origin for item in unstored}
    for position in set(repeat.positions) - set(origins):
        origins[position] = gate.database.call(units.read, unit_id, position - 1, 1)[1][0].origin
    return gate.keys.explain(repeat, [origins[position] for position in repeat.positions])


def _encode(gate: Gate, upstream: Stream, scope: Scope, chunk: int, channel: Channel[Item]) -> None:
    step, claim, totals = gate.step, scope.claim, gate.totals(scope)
    accepts = step.accepts if step.bypassed else object
    encode, passing, derive = gate.shapes.request.encode, gate.shapes.passing, gate.keys.key
    as_one = step.cardinality in (Cardinality.MANY_TO_ONE, Cardinality.MANY_TO_MANY)
    gathered: list[object] = []
    position, per_byte = 0, chunk / _CHUNK_BYTES

    def put(origin: int, item: object, is_request: bool) -> None:
        nonlocal position
        position += 1
        if is_request or passing is None:
            key, payload = derive(item, claim, position), encode(item)
        else:
            key, payload = None, passing.encode(item)
        if len(payload) > LARGEST_ITEM:
            raise PermanentError(
                f"Item {position} is {len(payload):,} bytes; at most {LARGEST_ITEM:,} can cross an "
                "await. Pass a reference to large content instead."
            )
        channel.put(Item(position, origin, key, payload), 1 + len(payload) * per_byte)

    try:
        for origin, item in upstream:
            enters = isinstance(item, accepts)
            totals.received += enters
            if enters and as_one:
                gathered.append(item)
            else:
                put(origin, item, enters)
        if gathered:
            put(MANY_RECORDS, gathered, True)
    finally:
        upstream.close()
