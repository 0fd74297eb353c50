"""An await step as a stage: a unit is filled on one side and read on the other."""

import threading
from contextlib import suppress

from tpf.awaits.filling import fill
from tpf.awaits.gate import Gate
from tpf.awaits.reading import Parked, read
from tpf.flow.bridges import threads
from tpf.flow.scope import Interrupted, Scope, Stream
from tpf.store import units


def cross(gate: Gate, upstream: Stream, scope: Scope) -> Stream:
    hurry, filler = threading.Event(), None

    def fill_unit() -> None:
        try:
            fill(gate, unit_id, upstream, scope, hurry)
        except Exception as error:
            raise scope.stop(error, gate.index) from error

    def fill_beside() -> None:
        with suppress(Interrupted):
            fill_unit()
        gate.dispatcher.pulse.beat()

    try:
        emits_timeouts = gate.step.config.on_timeout == "emit"
        unit_id = gate.database.call(
            units.create, scope.claim, gate.id, gate.streaming, emits_timeouts
        )
        if gate.streaming:
            filler = threads.submit(fill_beside)
        else:
            fill_unit()
        yield from read(gate, unit_id, scope, hurry)
    except Exception as error:
        raise scope.stop(error, gate.index) from error
    finally:
        # A stream is closed early only when the execution has failed, which stops the filler too.
        hurry.set()
        if filler is not None:
            filler.result()
        upstream.close()


def resume(gate: Gate, unit: units.Unit, scope: Scope) -> Stream:
    """The replies of a unit that an earlier run sealed."""
    try:
        if (emits := gate.step.config.on_timeout == "emit") != unit.emits_timeouts:
            gate.database.call(units.set_emits_timeouts, scope.claim, unit, emits)
        if unit.shared or unit.reopened != scope.claim.reopened:
            shared = gate.database.call(units.review, scope.claim, unit)
            gate.dispatcher.wake()
            if shared and not (unit := gate.database.call(units.get, unit.id)).broken:
                raise scope.stop(Parked(unit))
        yield from read(gate, unit.id, scope, threading.Event())
    except Exception as error:
        raise scope.stop(error, gate.index) from error
