"""Lists, answers and times out an await's requests, as the outside world would."""

from typing import Any

from tpf.model.errors import Reject
from tpf.model.interaction import Reply
from tpf.pipeline.plan import AwaitPlan
from tpf.pipeline.shapes import load_json
from tpf.runtime.replies import reply_of
from tpf.store import completions, dispatch, inspection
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
        arrives = shapes.completion or shapes.reply
        asked = node.database.call(completions.find, [request.key])[request.key]
        reply = reply_of(shapes, asked, load_json(arrives.encode(arrives.coerce(value))))
    return bool(node.database.call(dispatch.settle, gate_id, [reply]).stored)


def time_out(node: Node, request: PendingRequest) -> None:
    gate_id, _ = _gate(node, request)
    node.database.call(inspection.end_deadline, gate_id, request.key)
    node.database.call(dispatch.expire, gate_id)
