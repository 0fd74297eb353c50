"""Decides what an admitted object, or several, becomes for the first step."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_camel

from tpf.formats.options import ReadOptions
from tpf.model.reference import PayloadRef
from tpf.model.snapshot import ObjectSnapshot
from tpf.pipeline.annotations import alternatives, required_fields
from tpf.pipeline.config.sources import SelectionConfig, SourceConfig
from tpf.pipeline.contracts import agreed_output, stated_contract
from tpf.pipeline.findings import Place
from tpf.pipeline.plan import Callee, InputForm, InputPlan
from tpf.pipeline.scope import Scope
from tpf.pipeline.shapes import Shape

_EMITS = ("input", "emits")
_FORMS = {
    ObjectSnapshot: InputForm.SNAPSHOT,
    PayloadRef: InputForm.REFERENCE,
    Path: InputForm.PATH,
    bytes: InputForm.BYTES,
    str: InputForm.TEXT,
}


class _IsArrowBatch(type):
    def __instancecheck__(cls, value: object) -> bool:
        return "pyarrow" in sys.modules and isinstance(value, sys.modules["pyarrow"].RecordBatch)


class RecordBatch(metaclass=_IsArrowBatch):
    """Stands for pyarrow's class where no step has imported it: that import is slow."""


def is_batch(cls: type) -> bool:
    return cls is RecordBatch or (cls.__module__, cls.__name__) == ("pyarrow.lib", "RecordBatch")


def plan_input(scope: Scope, wanted: Shape | None) -> InputPlan | None:
    """`wanted` is what the first step, or else the output, asks for. None if that is faulty."""
    config = scope.config.input
    stated = stated_contract(scope, _EMITS, config.emits)
    if config.from_ is None:
        return _plan_value(scope, stated or wanted)
    if "backlog" in config.model_fields_set:
        hint = "A source's objects wait where they are; poll.maxFiles paces them."
        scope.error(
            ("input", "backlog"), "backlog applies only where there is no input.from.", hint
        )
    source = scope.findings.named(("input", "from"), config.from_, "sources", scope.config.sources)
    if source is None or scope.findings.is_damaged(("sources", config.from_, "payload", "mode")):
        return None
    plan = InputPlan(config.from_, source, InputForm.SNAPSHOT, None, scope.shape(Any))
    if config.emits.mapper and (config.selection or source.payload.mode == "records"):
        message = "a mapper takes one object, so it fits neither selection nor records mode."
        scope.error((*_EMITS, "mapper"), message, "Make it the first step.")
        return None
    if config.emits.mapper:
        found = _plan_mapped(scope, plan, source, config.emits.mapper, stated)
    elif wanted is None:
        return None
    elif source.payload.mode == "records":
        found = _plan_records(scope, plan, stated, wanted)
    elif config.selection:
        found = _plan_bundle(scope, plan, config.selection, stated or wanted)
    else:
        found = _plan_object(scope, plan, source, stated or wanted)
    if found:
        _check_read_options(scope, found, source)
    return found


def _plan_value(scope: Scope, item: Shape | None) -> InputPlan | None:
    config = scope.config
    if scope.findings.is_damaged(("input", "from")):
        return None
    is_file = item and {Path, ObjectSnapshot} & set(item.classes)
    if is_file or config.input.selection or config.input.emits.mapper:
        name = next(iter(config.sources), "SOURCE")
        scope.error(("input",), "the pipeline reads no source.", f'Add "input: {{from: {name}}}".')
        return None
    if item is None:
        return None
    scope.check_storable(("input",), item, "be the input of a pipeline")
    return InputPlan(None, None, InputForm.VALUE, None, item)


def _plan_mapped(
    scope: Scope, plan: InputPlan, source: SourceConfig, path: str, stated: Shape | None
) -> InputPlan | None:
    place = (*_EMITS, "mapper")
    mapper = scope.item_function(place, path, None)
    if mapper is None:
        return None
    takes = scope.shape(mapper.takes[0] if mapper.states_input else ObjectSnapshot)
    form = next((form for cls, form in _FORMS.items() if cls in takes.classes), None)
    if form is None:
        scope.error(place, f"{path} takes {takes.name}.", "A mapper takes a tpf.ObjectSnapshot.")
    if mapper.may_skip:
        scope.error(place, f"{path} may give None.", "Leave objects out with the source's filter.")
    emits = agreed_output(scope, place, path, mapper.gives, stated)
    return replace(plan, form=form, mapper=mapper.callee, emits=emits) if form and emits else None


def _plan_object(
    scope: Scope, plan: InputPlan, source: SourceConfig, item: Shape
) -> InputPlan | None:
    if object in item.classes:
        copied = bytes if scope.config.output and not scope.config.steps else ObjectSnapshot
        item = scope.shape(str if source.payload.mode == "text" else copied)
    for cls, form in _FORMS.items():
        if cls in item.classes:
            return replace(plan, form=form, emits=scope.shape(cls))
    match list((item.variants[0].fields or {}).items()) if len(item.variants) == 1 else []:
        case [(name, annotation)] if alternatives(annotation) == [PayloadRef]:
            wrap = Callee(item.name, None, lambda ref: item.coerce({name: ref}), False, None)
            return replace(plan, form=InputForm.REFERENCE, mapper=wrap, emits=item)
    scope.error(
        ("steps", 0) if scope.config.steps else _EMITS,
        f'nothing turns an object of "{plan.source_name}" into {item.name}.',
        "Take a Path, bytes, str, tpf.ObjectSnapshot or tpf.PayloadRef; "
        "or set the source's payload.mode to records; or name a mapper under input.emits.",
    )
    return None


def _plan_records(
    scope: Scope, plan: InputPlan, stated: Shape | None, wanted: Shape
) -> InputPlan | None:
    selection = scope.config.input.selection
    if selection and (selection.keys or selection.into):
        hint = "Remove keys and into: the rows of all the objects make one stream."
        scope.error(("input", "selection"), "records mode passes on rows, not references.", hint)
    batches = any(map(is_batch, wanted.classes))
    rows = stated or (scope.shape(dict) if batches or object in wanted.classes else wanted)
    if rows.classes != (dict,) and (len(rows.variants) != 1 or not rows.fields):
        place = _EMITS if stated else ("steps", 0)
        hint = "Take one model or dataclass, a dict or a pyarrow.RecordBatch."
        scope.error(place, f"in records mode, a row cannot be {rows.name}.", hint)
        return None
    row = None if rows.classes == (dict,) else rows.classes[0]
    if batches:
        emits = Shape(variant for variant in wanted.variants if is_batch(variant.cls))
        return replace(plan, form=InputForm.BATCHES, emits=emits, row=row)
    return replace(plan, form=InputForm.RECORDS, emits=rows, row=row)


def _plan_bundle(
    scope: Scope, plan: InputPlan, selection: SelectionConfig, item: Shape
) -> InputPlan | None:
    at = ("input", "selection")
    if not (selection.keys or selection.into) or len(item.variants) != 1 or not item.fields:
        hint = "Name its fields with keys or into, and its type in the first step or input.emits."
        scope.error(at, "the selected objects need a record of references to go in.", hint)
        return None
    record = item.variants[0]
    places: dict[Place, str] = {(*at, "keys", name): name for name in selection.keys}
    if selection.into:
        places[(*at, "into")] = selection.into
    filled = {}
    for place, name in places.items():
        own = filled[name] = scope.field(place, name, item)
        kind = scope.shape((record.fields or {}).get(own, Any))
        expected = scope.shape(list[PayloadRef] if selection.into else PayloadRef)
        if expected.outside(kind).variants:
            scope.error(place, f'"{name}" is {kind.name}, but must be {expected.name}.')
    if set(filled.values()) <= set(item.fields):
        for name in sorted(required_fields(record.cls) - set(filled.values())):
            scope.error(at, f'nothing fills "{name}" of {item.name}.', "Make it optional.")
    keys = {filled[name]: key for name, key in selection.keys.items()}
    into = filled[selection.into] if selection.into else None
    return replace(plan, form=InputForm.BUNDLE, emits=item, bundle_keys=keys, bundle_into=into)


def _check_read_options(scope: Scope, plan: InputPlan, source: SourceConfig) -> None:
    payload = source.payload
    idle = (
        set()
        if payload.mode == "records"
        else payload.model_fields_set & {*ReadOptions.model_fields}
    )
    if payload.mode == "text" or plan.form is InputForm.TEXT:
        idle.discard("charset")
    for name in sorted(idle):
        key = to_camel(name)
        hint = f"Set payload.mode to records, or pass {name}= to tpf.read_records in the step."
        place = ("sources", str(plan.source_name), "payload", key)
        scope.error(place, f"{key} has no effect in {payload.mode} mode.", hint)
    if source.provider == "stdio" and plan.form is InputForm.REFERENCE:
        hint = "Take str, bytes or a Path."
        scope.error(
            ("input",), "standard input can be read only once, so it has no reference.", hint
        )
