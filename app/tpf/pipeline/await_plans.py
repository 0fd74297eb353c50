"""Makes the plan of an await step: its request, its reply and what identifies them."""

from typing import Any

from tpf.pipeline.config.awaits import (
    BUILT_IN_TRANSPORTS,
    AwaitConfig,
    IdempotencyConfig,
    TransportConfig,
)
from tpf.pipeline.config.steps import StepConfig
from tpf.pipeline.contracts import agreed_output
from tpf.pipeline.findings import Place, suggest
from tpf.pipeline.plan import AwaitPlan, Callee, Cardinality, StepPlan
from tpf.pipeline.routing import accepted, route
from tpf.pipeline.scope import Scope
from tpf.pipeline.shapes import ListOf, Shape, TimedOutOf
from tpf.pipeline.signatures import UNSTATED, Signature
from tpf.transports.settings import faults

TRANSPORT_ENTRY_POINTS = "tpf.transports"


def await_accepts(scope: Scope, at: Place, step: StepConfig, flow: Shape | None) -> Shape | None:
    """What enters the step: what it states, else what its function takes, else everything."""
    function = _function(scope, at, step)
    takes = scope.shape(Any)
    if function and function.takes[0] is not UNSTATED:
        takes = scope.shape(function.takes[0])
        if _takes_many(scope, step, function, flow):
            takes = _elements(takes) or scope.shape(Any)
    return accepted(scope, at, step, takes)


def plan_await(scope: Scope, at: Place, step: StepConfig, flow: Shape | None) -> StepPlan | None:
    """`leaves` holds only what passes by, until `plan_step` adds what the step gives."""
    settings = step.await_
    _check_settings(scope, at, step)
    function = _function(scope, at, step)
    if settings is None or (settings.transport.service and function is None):
        return None
    accepts = await_accepts(scope, at, step, flow)
    routed = route(scope, at, step, accepts, flow) if flow and accepts else None
    entering, passing = routed or (None, None)
    takes_many = _takes_many(scope, step, function, flow)
    request = entering.listed() if entering and takes_many else entering
    if function and request:
        place = (*at, "await", "transport", "service")
        scope.check_takes(place, function.callee.path, function.takes[0], request)

    completion, projector = _completion(scope, at, settings, function, request)
    if settings.completion and projector is None:
        return None
    item, gives_many = _reply(scope, at, step, projector or function)
    if not (accepts and entering and passing and request and item):
        return None
    reply = item.listed() if gives_many else item
    scope.check_storable(at, entering | item | passing, f'cross the await step "{step.name}"')
    if step.idempotency:
        keyed = _keyed(scope, (*at, "idempotency"), step.idempotency, entering)
        step = step.model_copy(update={"idempotency": keyed})
    emits = item | Shape([TimedOutOf(request)]) if step.on_timeout == "emit" else item
    bypassed = bool(passing.variants)
    return StepPlan(
        name=step.name,
        config=step,
        cardinality=Cardinality.of(takes_many=takes_many, gives_many=gives_many),
        accepts=accepts.classes,
        bypassed=bypassed,
        emits=emits,
        may_skip=False,
        service=None,
        awaits=AwaitPlan(
            request=request,
            reply=reply,
            passing=passing if bypassed else None,
            function=_callee(function),
            completion=completion,
            projector=_callee(projector),
        ),
        outbound=None,
        leaves=passing,
        retry=scope.config.retry_for(step),
        takes=entering,
        gives=emits,
    )


def _callee(found: Signature | None) -> Callee | None:
    return found.callee if found else None


def _elements(shape: Shape) -> Shape | None:
    match shape.variants:
        case [ListOf(item=item)]:
            return item
    return None


def _function(scope: Scope, at: Place, step: StepConfig) -> Signature | None:
    path = step.await_.transport.service if step.await_ else None
    place = (*at, "await", "transport", "service")
    found = scope.signature(place, path) if path else None
    if found and (found.takes_stream or found.gives_stream):
        scope.error(place, f"{path} works on a stream.", "A request or reply of many is a list.")
        return None
    return found


def _takes_many(
    scope: Scope, step: StepConfig, function: Signature | None, flow: Shape | None
) -> bool:
    if step.cardinality:
        return step.cardinality.startswith("MANY")
    takes_list = function is not None and scope.shape(function.takes[0]).classes == (list,)
    return takes_list and not (flow and list in flow.classes)


def _reply(
    scope: Scope, at: Place, step: StepConfig, maker: Signature | None
) -> tuple[Shape | None, bool]:
    """One item of the reply, and whether a reply is a list of them."""
    place = (*at, "output")
    stated = scope.named_shape(place, step.output) if step.output else None
    many = (step.cardinality or "").endswith("MANY")
    if maker is None or (step.output and stated is None):
        if not step.output:
            hint = 'Name the type of its replies, as in "output: steps.Status".'
            scope.error(place, f'await step "{step.name}" needs an output.', hint)
        return stated, many
    gives, who = maker.gives, maker.callee.path
    if maker.may_skip:
        hint = "Every request needs a reply. To set its item aside, raise tpf.Reject."
        scope.error(place, f"{who} may give None.", hint)
        return None, many
    if gives is not UNSTATED:
        annotated = scope.shape(gives)
        is_list = annotated.classes == (list,)
        many = many if step.cardinality else is_list and not (stated and list in stated.classes)
        if many and not is_list:
            message = f"{who} gives {annotated.name}, but a {step.cardinality} reply is a list."
            scope.error((*at, "cardinality"), message, f"Return list[{annotated.name}].")
        elif many:
            gives = elements.annotation if (elements := _elements(annotated)) else UNSTATED
    return agreed_output(scope, place, who, gives, stated), many


def _completion(
    scope: Scope,
    at: Place,
    settings: AwaitConfig,
    function: Signature | None,
    request: Shape | None,
) -> tuple[Shape | None, Signature | None]:
    if settings.completion is None:
        return None, None
    at, path = (*at, "await", "completion"), settings.completion.projector
    arrives = scope.named_shape((*at, "type"), settings.completion.type)
    projector = scope.signature((*at, "projector"), path, ("project", "process"), arguments=2)
    if arrives is None or projector is None:
        return None, None
    scope.check_storable((*at, "type"), arrives, "be a reply")
    if function:
        agreed_output(scope, (*at, "type"), function.callee.path, function.gives, arrives)
    for annotation, given in zip(projector.takes, (request, arrives), strict=True):
        if given:
            scope.check_takes((*at, "projector"), path, annotation, given)
    return arrives, projector


def _keyed(scope: Scope, at: Place, rule: IdempotencyConfig, request: Shape) -> IdempotencyConfig:
    names = {
        key: tuple(scope.field((*at, key, n), name, request) for n, name in enumerate(stated))
        for key, stated in (("fields", rule.fields), ("ignore", rule.ignore))
    }
    return rule.model_copy(update=names)


def _check_settings(scope: Scope, at: Place, step: StepConfig) -> None:
    if step.idempotency is None:
        scope.error(
            (*at, "idempotency"),
            f'await step "{step.name}" needs idempotency: no default is safe.',
            "Use {fields: [id]} if equal values are the same request in any file, "
            "or {scope: execution} to ask afresh for every file.",
        )
    if step.on_timeout == "emit" and step.timeout is None:
        scope.error((*at, "timeout"), "onTimeout needs a timeout.", 'Add one: "timeout: PT5M".')
    if step.await_ is None:
        hint = "Add await: {transport: {type: function, service: steps.provider}}, or another type."
        scope.error((*at, "await"), f'await step "{step.name}" needs a transport.', hint)
        return
    if step.await_.start == "streaming" and step.idempotency and not step.idempotency.fields:
        message = (
            "start: streaming needs idempotency.fields, to know a request again after a crash."
        )
        scope.error((*at, "await", "start"), message, "Name the fields, or remove this key.")
    _check_transport(scope, (*at, "await", "transport"), step.await_.transport)


def _check_transport(scope: Scope, at: Place, transport: TransportConfig) -> None:
    for name, message, hint in faults(transport.type, transport.config):
        scope.error((*at, "config", name), message, hint)
    if (kind := transport.type) not in BUILT_IN_TRANSPORTS:
        from importlib.metadata import entry_points

        known = [*BUILT_IN_TRANSPORTS, *entry_points(group=TRANSPORT_ENTRY_POINTS).names]
        if kind not in known:
            scope.error((*at, "type"), f'there is no transport "{kind}".', suggest(kind, known))
