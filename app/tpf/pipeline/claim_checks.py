"""Turns `materialization.aspects` into actions before and after steps."""

from dataclasses import replace
from types import NoneType
from typing import Any, get_args

from tpf.model.reference import PayloadRef
from tpf.model.referenceable import Referenceable
from tpf.pipeline.annotations import alternatives, attribute, field_types
from tpf.pipeline.config.types import AspectConfig
from tpf.pipeline.findings import Place, suggest
from tpf.pipeline.plan import ClaimCheck, StepPlan
from tpf.pipeline.scope import Scope


def with_claim_checks(scope: Scope, steps: list[StepPlan]) -> list[StepPlan]:
    for name, declared in scope.types.declared.items():
        for index, field in enumerate(declared.fields):
            if field.referenceable:
                place = (*scope.types.place(name), "fields", index, "referenceable")
                _check_pair(scope, place, scope.types.built[name], field.name)
    for index, aspect in enumerate(scope.config.materialization.aspects):
        at = ("materialization", "aspects", index)
        checks = _checks(scope, at, aspect)
        names = [step.name for step in scope.config.steps]
        for name in aspect.target_steps:
            if name not in names and not scope.findings.is_damaged(("steps",)):
                scope.error(
                    (*at, "targetSteps"), f'there is no step "{name}".', suggest(name, names)
                )
        if aspect.enabled and scope.config.repository is None:
            hint = "Add repository: {provider: filesystem, filesystem: {root: ./repository}}."
            scope.error(("repository",), f'the aspect "{aspect.name}" needs a repository.', hint)
        if checks:
            steps = [_apply(scope, at, aspect, checks, step) for step in steps]
    return steps


def _apply(
    scope: Scope, at: Place, aspect: AspectConfig, checks: tuple[ClaimCheck, ...], step: StepPlan
) -> StepPlan:
    before, record = aspect.position == "BEFORE_STEP", checks[0].record
    classes = step.accepts if before else step.gives.classes
    meets = any(issubclass(record, cls) or issubclass(cls, record) for cls in classes)
    if step.name in aspect.target_steps and not meets:
        message = f'step "{step.name}" {"takes" if before else "gives"} no {aspect.message}.'
        scope.error((*at, "targetSteps"), message, "Check the aspect's position and message.")
    if not (
        aspect.enabled and meets and (aspect.scope == "GLOBAL" or step.name in aspect.target_steps)
    ):
        return step
    if before:
        return replace(step, before=step.before + checks)
    return replace(step, after=step.after + checks)


def _checks(scope: Scope, at: Place, aspect: AspectConfig) -> tuple[ClaimCheck, ...]:
    message = scope.named_shape((*at, "message"), aspect.message)
    if message is None:
        return ()
    if len(message.variants) != 1 or not message.fields or message.classes == (dict,):
        scope.error((*at, "message"), f"{aspect.message} is not one record with fields.")
        return ()
    record, checks = message.classes[0], []
    for name in aspect.fields:
        own = scope.field((*at, "fields"), name, message)
        if own not in message.fields:
            continue
        if _ref_field(scope, record, own) is None:
            hint = (
                'Add referenceable: {refField: ...} to it, or tpf.Referenceable("...") in Python.'
            )
            scope.error(
                (*at, "fields"), f'"{name}" of {aspect.message} is not referenceable.', hint
            )
        elif ref := _check_pair(scope, _declared_at(scope, record, own) or at, record, own):
            is_text = str in alternatives((field_types(record) or {})[own])
            checks.append(ClaimCheck(aspect.name, aspect.action, record, own, ref, is_text))
    return tuple(checks)


def _declared_at(scope: Scope, record: type, own: str) -> Place | None:
    name = record.__name__
    declared = scope.types.declared.get(name)
    for index, field in enumerate(declared.fields if declared else ()):
        if field.referenceable and attribute(record, field.name) == own:
            return *scope.types.place(name), "fields", index, "referenceable"
    return None


def _ref_field(scope: Scope, record: type, own: str) -> str | None:
    declared = scope.types.declared.get(record.__name__)
    for field in declared.fields if declared else ():
        if field.referenceable and attribute(record, field.name) == own:
            return field.referenceable.ref_field
    return _marker((field_types(record) or {})[own])


def _marker(annotation: Any) -> str | None:
    if isinstance(annotation, Referenceable):
        return annotation.ref_field
    return next(filter(None, map(_marker, get_args(annotation))), None)


def _check_pair(scope: Scope, place: Place, record: type, name: str) -> str | None:
    """The attribute that holds the field's reference, if the two are as they must be."""
    fields, own = field_types(record) or {}, attribute(record, name)
    stated = _ref_field(scope, record, own) if own else None
    if own is None or stated is None:
        return None
    ref, kinds = attribute(record, stated), set(alternatives(fields[own]))
    if kinds - {NoneType} not in ({str}, {bytes}):
        scope.error(place, f'"{own}" must be one string or bytes value to be referenceable.')
    elif NoneType not in kinds:
        scope.error(place, f'"{own}" must be optional, as it is cleared when it is stored.')
    elif ref is None:
        scope.error(place, f'{record.__name__} has no field "{stated}".', suggest(stated, fields))
    elif set(alternatives(fields[ref])) != {PayloadRef, NoneType}:
        scope.error(place, f'"{ref}" must be an optional payload_ref.')
    elif any(other != own and _ref_field(scope, record, other) == stated for other in fields):
        scope.error(place, f'"{ref}" holds the reference of another field too.')
    else:
        return ref
    return None
