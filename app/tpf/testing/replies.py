"""Lists, answers and times out an await's requests, as the outside world would."""

from typing import Any

from tpf.model.context import Context
from tpf.model.errors import Reject
from tpf.model.interaction import Reply
from tpf.pipeline.plan import AwaitPlan
from tpf.steps.callees import bind_blocking
from tpf.store import dispatch, inspection
from tpf.store.ids import new_id
from tpf.telemetry.logs import logger
from tpf.testing.records import PendingRequest
from tpf.workers.node import Node


def _gate(node: Node, request: PendingRequest) -> tuple[int, AwaitPlan]:
    pipeline = next(p for p in node.pipelines if p.plan.name == request.pipeline)
    shapes = next(s.awaits for s in pipeline.plan.steps if s.name == request.step)
    assert shapes is not None
    return pipeline.gates[request.step], shapes


def pending(node: Node) -> list[PendingRequest]:
    gates = {
        p.gates[step.name]: (p.plan.name, step.name, step.awaits.request)
        for p in node.pipelines
        for step in p.plan.steps
        if step.awaits
    }
    rows = node.database.start(node.database.query(inspection.pending, list(gates))).result()
    return [
        PendingRequest(key, pipeline, step, execution_id, source_key, shape.decode(payload))
        for key, gate_id, payload, execution_id, source_key in rows
        for pipeline, step, shape in [gates[gate_id]]
    ]


def answer(node: Node, request: PendingRequest, value: Any) -> bool:
    gate_id, shapes = _gate(node, request)
    if isinstance(value, Reject):
        reply = Reply(request.key, None, str(value))
    else:
        value = (shapes.completion or shapes.reply).coerce(value)
        if shapes.projector is not None:
            project = bind_blocking(shapes.projector)
            value = shapes.reply.coerce(project(lambda: _context(request), request.payload, value))
        reply = Reply(request.key, shapes.reply.encode(value))
    return bool(node.database.call(dispatch.settle, gate_id, [reply]).stored)


def _context(request: PendingRequest) -> Context:
    def unavailable(*_: object) -> Any:
        raise RuntimeError("A projector only builds the reply.")

    ids = (str(request.execution_id), 1, request.source_key, str(request.key))
    return Context(*ids, unavailable, unavailable, logger)


def time_out(node: Node, request: PendingRequest) -> None:
    gate_id, _ = _gate(node, request)
    node.database.call(inspection.end_deadline, gate_id, request.key)
    node.database.call(dispatch.dispatch, gate_id, new_id(), dispatch.Limits(0, 0, None, None), 0)
