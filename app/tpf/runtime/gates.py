"""Binds a plan's await steps to their transports."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tpf.awaits.dispatcher import Dispatcher
from tpf.awaits.gate import Gate
from tpf.awaits.keys import Keys
from tpf.flow.bridges import in_thread
from tpf.flow.scope import Scope
from tpf.model.context import Context
from tpf.model.errors import Reject
from tpf.model.interaction import Request
from tpf.payloads.materializer import Materializer
from tpf.pipeline.plan import StepPlan
from tpf.runtime.registration import Registered
from tpf.runtime.transports import open_transport
from tpf.runtime.worker_context import WorkerContext
from tpf.steps.callees import bind
from tpf.store.dispatch import Limits
from tpf.telemetry.logs import logger
from tpf.transports.function import FunctionTransport
from tpf.transports.protocol import Transport

NO_TIMEOUT = 100 * 365 * 86400.0
PATIENCE = 1.0


def bind_gate(
    worker: WorkerContext,
    pipeline: Registered,
    index: int,
    materializer: Materializer,
    before_seal: Callable[[Scope], None],
) -> Gate:
    plan, step = pipeline.plan, pipeline.plan.steps[index]
    shapes, config, idempotency = step.awaits, step.config.await_, step.config.idempotency
    assert shapes is not None
    assert config is not None
    assert idempotency is not None
    kind, gate_id = config.transport.type, pipeline.gates[step.name]
    labels = {"pipeline": plan.name, "step": step.name, "transport": kind}
    if shapes.function is not None:
        transport = _function_transport(step, materializer)
    else:
        transport = open_transport(worker, pipeline, step)
    timeout = step.config.timeout or NO_TIMEOUT
    limits = Limits(timeout, config.max_in_flight, config.rate_per_second, transport.attempts)
    return Gate(
        id=gate_id,
        index=index,
        step=step,
        shapes=shapes,
        config=config,
        idempotency=idempotency,
        keys=Keys(plan.name, step.name, idempotency, shapes.request),
        database=worker.database,
        dispatcher=Dispatcher(
            worker.database, worker.hints, worker.id, gate_id, limits, transport, labels
        ),
        labels=labels,
        patience=0 if kind == "interaction-api" else PATIENCE,
        before_seal=before_seal,
    )


def _function_transport(step: StepPlan, materializer: Materializer) -> Transport:
    shapes = step.awaits
    assert shapes is not None
    assert shapes.function is not None
    function, decode, reply = bind(shapes.function), shapes.request.decode, shapes.reply

    def reject(_: object, reason: str) -> None:
        raise Reject(reason)

    def context(request: Request) -> Context:
        return Context(
            str(request.execution_id),
            request.failures + 1,
            request.source_key,
            str(request.key),
            reject,
            materializer.read,
            logger,
        )

    def call(request: Request) -> Any:
        return function(partial(context, request), decode(request.payload))

    is_async = shapes.function.is_async
    if shapes.projector is not None and shapes.completion is not None:
        ask, project, arriving = call, bind(shapes.projector), shapes.completion
        asks_async, projects_async = is_async, shapes.projector.is_async

        async def projected(request: Request) -> Any:
            value = arriving.coerce(await (ask(request) if asks_async else in_thread(ask, request)))
            arguments = (partial(context, request), decode(request.payload), value)
            return await (project(*arguments) if projects_async else in_thread(project, *arguments))

        call, is_async = projected, True

    return FunctionTransport(
        call,
        lambda value: reply.encode(reply.coerce(value)),
        is_async=is_async,
        attempts=step.retry.attempts,
        first_wait=step.retry.backoff,
    )
