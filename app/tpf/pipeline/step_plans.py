"""Makes the plan of one step from its settings, its code and the items that reach it."""

from dataclasses import replace
from typing import Any

from pydantic.alias_generators import to_camel

from tpf.pipeline.await_plans import await_accepts, plan_await
from tpf.pipeline.config.steps import StepConfig
from tpf.pipeline.contracts import agreed_output
from tpf.pipeline.file_plans import file_input, file_output
from tpf.pipeline.findings import Place
from tpf.pipeline.handoffs import with_handoffs
from tpf.pipeline.plan import Cardinality, FilePlan, StepPlan
from tpf.pipeline.routing import accepted, route
from tpf.pipeline.scope import Scope
from tpf.pipeline.shapes import ListOf, Shape
from tpf.pipeline.signatures import UNSTATED, Signature

_AWAIT_ONLY = ("await_", "idempotency", "on_timeout")
_SERVICE_ONLY = {
    "service": "Name the function under await.transport.service.",
    "concurrency": "await.maxInFlight sets how many requests are open at once.",
}


def first_step_takes(scope: Scope) -> Shape | None:
    """What the first step asks for; `Any` if it does not say."""
    step, at = scope.config.steps[0], ("steps", 0)
    if step.kind == "await":
        return await_accepts(scope, at, step, None)
    found = scope.signature((*at, "service"), step.service) if step.service else None
    if found is None:
        return None
    files = file_input(scope, at, step, found, None)
    takes = scope.shape(files.record if files else _or_any(found.takes[0]))
    return accepted(scope, at, step, takes)


def plan_step(scope: Scope, index: int, flow: Shape | None) -> StepPlan | None:
    """With no `flow`, as after a faulty step, all but the routing is still checked."""
    step, at = scope.config.steps[index], ("steps", index)
    _check_keys(scope, at, step)
    plan = (plan_await if step.kind == "await" else _plan_service)(scope, at, step, flow)
    if plan is None:
        return None
    gives: Shape | None = plan.emits
    if step.outbound_mapper:
        place = (*at, "outboundMapper")
        mapper = scope.item_function(place, step.outbound_mapper, plan.emits)
        if mapper is None:
            return None
        if mapper.may_skip:
            scope.error(place, f"{step.outbound_mapper} may give None.", "Drop items in a step.")
        gives = agreed_output(scope, place, step.outbound_mapper, mapper.gives, None)
        plan = replace(plan, outbound=mapper.callee)
    if gives is None:
        return None
    return with_handoffs(scope, at, replace(plan, gives=gives, leaves=gives | plan.leaves))


def _plan_service(scope: Scope, at: Place, step: StepConfig, flow: Shape | None) -> StepPlan | None:
    """`leaves` holds only what passes by, until `plan_step` adds what the step gives."""
    if step.service is None:
        hint = 'Name its function, as in "service: steps.parse", or set "kind: await".'
        scope.error((*at, "service"), f'step "{step.name}" needs a service.', hint)
        return None
    found = scope.signature((*at, "service"), step.service)
    if found is None:
        return None
    found = _list_as_stream(scope, step, found)
    cardinality = _cardinality(scope, at, step, found)

    staged = file_input(scope, at, step, found, flow)
    takes = scope.shape(staged.record if staged else _or_any(found.takes[0]))
    accepts = accepted(scope, at, step, takes) or takes
    routed = route(scope, at, step, accepts, flow) if flow else None
    returned = file_output(scope, at, step, found, staged)
    stated = scope.named_shape((*at, "output"), step.output) if step.output else None
    if step.output and stated is None:
        return None
    if returned:
        emits: Shape | None = scope.shape(returned.record)
    elif step.outbound_mapper and found.gives is not UNSTATED and not _gives_dicts(scope, found):
        emits = scope.shape(found.gives)
        _check_mapped_output(scope, at, step, emits, stated)
    else:
        emits = agreed_output(scope, (*at, "output"), step.service, found.gives, stated)
    if emits is None or routed is None:
        return None
    return StepPlan(
        name=step.name,
        config=step,
        cardinality=cardinality,
        accepts=accepts.classes,
        bypassed=bool(routed[1].variants),
        emits=emits,
        may_skip=found.may_skip,
        service=found.callee,
        awaits=None,
        outbound=None,
        leaves=routed[1],
        retry=scope.config.retry_for(step),
        takes=routed[0],
        gives=emits,
        files=FilePlan(staged, returned) if staged else None,
    )


def _or_any(annotation: Any) -> Any:
    return Any if annotation is UNSTATED else annotation


def _gives_dicts(scope: Scope, found: Signature) -> bool:
    return scope.shape(found.gives).classes in ((dict,), (object,))


def _check_mapped_output(
    scope: Scope, at: Place, step: StepConfig, emits: Shape, stated: Shape | None
) -> None:
    """With an outbound mapper, `output` may name the type before it or the one after it."""
    if stated and step.outbound_mapper and emits.outside(stated).variants:
        mapper = scope.item_function((*at, "outboundMapper"), step.outbound_mapper, None)
        if mapper and mapper.gives is not UNSTATED:
            mapped = scope.shape(mapper.gives)
            if mapped.outside(stated).variants:
                message = f'step "{step.name}" gives {mapped.name}, but this says {stated.name}.'
                scope.error((*at, "output"), message)


def _list_as_stream(scope: Scope, step: StepConfig, found: Signature) -> Signature:
    """Reads what the annotations leave open in the light of a stated cardinality."""
    stated = step.cardinality or ""
    if stated.startswith("MANY") and found.takes[0] is UNSTATED:
        callee = replace(found.callee, takes_async_stream=found.callee.is_async)
        found = replace(found, callee=callee, takes_stream=True)
    if stated.endswith("MANY") and not found.gives_stream:
        if found.gives is UNSTATED:
            return replace(found, gives_stream=True)
        match scope.shape(found.gives).variants:
            case [ListOf(item=item)] if not found.may_skip:
                return replace(found, gives=item.annotation, gives_stream=True)
    return found


def _cardinality(scope: Scope, at: Place, step: StepConfig, found: Signature) -> Cardinality:
    actual = Cardinality.of(takes_many=found.takes_stream, gives_many=found.gives_stream)
    if step.cardinality and step.cardinality != actual:
        message = (
            f"{step.service} is {actual} by its annotations, but this says {step.cardinality}."
        )
        hint = "A stream is annotated as Iterator[...]. This key may be left out."
        scope.error((*at, "cardinality"), message, hint)
    if step.concurrency > 1 and found.takes_stream:
        message = f'step "{step.name}" takes the whole stream, so it runs once per execution.'
        scope.error((*at, "concurrency"), message, "Remove concurrency.")
    if step.on_error == "reject" and actual is not Cardinality.ONE_TO_ONE:
        message = f'an exception in step "{step.name}" would cut a stream short.'
        scope.error((*at, "onError"), message, "Catch it there, and call ctx.reject(item, reason).")
    return actual


def _check_keys(scope: Scope, at: Place, step: StepConfig) -> None:
    steps, index = scope.config.steps, int(at[1])
    if any(earlier.name == step.name for earlier in steps[:index]):
        scope.error((*at, "name"), f'two steps are called "{step.name}".', "Rename one of them.")
    if step.terminal and index < len(steps) - 1:
        message = f'step "{step.name}" is terminal, but "{steps[index + 1].name}" follows it.'
        scope.error((*at, "terminal"), message, "Only the last step can be terminal.")
    foreign = _SERVICE_ONLY if step.kind == "await" else dict.fromkeys(_AWAIT_ONLY, "")
    for name in sorted(foreign.keys() & step.model_fields_set):
        key = to_camel(name.rstrip("_"))
        hint = foreign[name] or 'Add "kind: await", or remove it.'
        scope.error((*at, key), f"{key} does not apply to a step of kind {step.kind}.", hint)
