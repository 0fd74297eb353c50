"""Checks that what leaves the last step can be published as the target says."""

from dataclasses import replace
from pathlib import PurePath, PurePosixPath
from typing import Any

from tpf.pipeline.config.publish import OutputConfig, TargetConfig
from tpf.pipeline.contracts import stated_contract
from tpf.pipeline.findings import Place
from tpf.pipeline.input_plans import RecordBatch, is_batch
from tpf.pipeline.plan import MapperPlan, OutputPlan
from tpf.pipeline.scope import Scope
from tpf.pipeline.shapes import Shape
from tpf.pipeline.signatures import UNSTATED, Signature
from tpf.pipeline.templates import OF_EXECUTION, OF_OUTPUT, placeholders

_CONSUMES = ("output", "consumes")
_MAPPER = (*_CONSUMES, "mapper")
_FORMATS = {
    **{f".{name}": name for name in ("csv", "json", "jsonl", "parquet", "avro", "orc")},
    ".ndjson": "jsonl",
    "text/csv": "csv",
    "application/json": "json",
    "application/jsonl": "jsonl",
    "application/x-ndjson": "jsonl",
    "application/vnd.apache.parquet": "parquet",
}
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}


def output_takes(scope: Scope) -> Shape | None:
    """The type that the output states, or that its mapper takes."""
    output = scope.config.output
    if output is None:
        return None
    stated = stated_contract(scope, _CONSUMES, output.consumes)
    group_key = _method(scope, output, "group_key", 1) if stated is None else None
    return scope.shape(group_key.takes[0]) if group_key and group_key.states_input else stated


def wanted_without_steps(scope: Scope) -> Shape:
    """Rows stay in Arrow batches, unless the output needs them one by one."""
    config = scope.config
    source = config.sources.get(config.input.from_ or "")
    if takes := output_takes(scope):
        return takes
    by_item = config.output and config.output.consumes.mapper
    columnar = source and source.payload.mode == "records" and not by_item
    return scope.shape(RecordBatch if columnar else Any)


def plan_output(scope: Scope, result: Shape | None) -> OutputPlan | None:
    output = scope.config.output
    if output is None:
        return None
    stated = stated_contract(scope, _CONSUMES, output.consumes)
    if stated and result and (extra := result.outside(stated)).variants:
        message = f"the output takes {stated.name}, but is given {extra.name}."
        scope.error(_CONSUMES, message, "Convert it in a step, or with an outboundMapper.")
    if result and not result.variants:
        scope.error(("output",), "nothing leaves the last step.", "Return items, or remove output.")
    mapper = _plan_mapper(scope, output, result)
    plan = _plan_target(scope, ("output", "to"), output.to, result, bool(output.consumes.mapper))
    if plan is None:
        return None
    rejects = None
    if output.rejects_to == output.to:
        message = "rejects and results cannot share a target."
        scope.error(("output", "rejectsTo"), message, "Declare another one under publish.")
    elif output.rejects_to:
        rejects = _plan_rejects(scope, output.rejects_to)
    return replace(plan, mapper=mapper, rejects=rejects)


def _plan_rejects(scope: Scope, name: str) -> OutputPlan | None:
    plan = _plan_target(scope, ("output", "rejectsTo"), name, None, mapped=False)
    if plan is None:
        return None
    if plan.target.kind == "table" or plan.target.grouping.by:
        scope.error(("output", "rejectsTo"), "rejects go to an object target with no grouping.by.")
    return replace(plan, target=_with_format(plan.target, fallback="jsonl"))


def _plan_target(
    scope: Scope, place: Place, name: str, result: Shape | None, mapped: bool
) -> OutputPlan | None:
    target = scope.findings.named(place, name, "publish", scope.config.publish)
    if target is None:
        return None
    at = ("publish", name)
    if target.kind == "table":
        return OutputPlan(name, _fit_table(scope, at, target, result, mapped), None)
    target = _fit_naming(scope, at, target)
    if target.grouping.by and mapped:
        message = "grouping.by has no effect, as the mapper's group_key names the groups."
        scope.error((*at, "grouping", "by"), message, "Remove one of them.")
    elif target.grouping.by and result and not any(map(is_batch, result.classes)):
        by = scope.field((*at, "grouping", "by"), target.grouping.by, result)
        target = target.model_copy(
            update={"grouping": target.grouping.model_copy(update={"by": by})}
        )
    if result and not mapped:
        target = _fit_format(scope, at, target, result)
    hook = None
    if target.on_published:
        hook = scope.item_function((*at, "onPublished"), target.on_published, None, ("process",))
    return OutputPlan(name, target, None, on_published=hook.callee if hook else None)


def _fit_naming(scope: Scope, at: Place, target: TargetConfig) -> TargetConfig:
    place = (*at, "naming", "keyTemplate")
    used = placeholders(scope.findings, place, target.naming.key_template, OF_OUTPUT)
    if target.grouping.by and "groupKey" not in used:
        scope.error(place, "every group would get the same key.", "Add {groupKey} to the template.")
    if target.upload.object_size_bytes and "part" not in used:
        hint = 'Add it, as in keyTemplate: "{sourceStem}-{part}.csv".'
        scope.error(place, "upload.objectSizeBytes needs {part} in the key template.", hint)
    if target.manifest:
        placeholders(scope.findings, (*at, "manifest"), target.manifest, OF_EXECUTION)
        if target.manifest == target.naming.key_template:
            scope.error((*at, "manifest"), "the manifest would take the key of an output.")
    if used <= {"part"} and "on_conflict" not in target.model_fields_set:
        return target.model_copy(update={"on_conflict": "overwrite"})
    return target


def _with_format(target: TargetConfig, fallback: str | None = None) -> TargetConfig:
    payload = target.payload
    suffixes = PurePosixPath(f"x{target.naming.key_template.lower()}").suffixes
    implied: dict[str, Any] = {}
    if suffixes and suffixes[-1] in _COMPRESSIONS:
        implied["compression"] = _COMPRESSIONS[suffixes.pop()]
    media_type = (payload.content_type or "").partition(";")[0].strip().lower()
    implied["format"] = _FORMATS.get(media_type) or _FORMATS.get("".join(suffixes[-1:]), fallback)
    unset = {key: value for key, value in implied.items() if value and not getattr(payload, key)}
    return target.model_copy(update={"payload": payload.model_copy(update=unset)})


def _fit_format(scope: Scope, at: Place, target: TargetConfig, result: Shape) -> TargetConfig:
    place = (*at, "payload", "format")
    records = Shape(v for v in result.variants if not issubclass(v.cls, str | bytes))
    if not records.variants or object in result.classes:
        if not records.variants and target.payload.format in ("parquet", "avro", "orc"):
            scope.error(place, f"{result.name} is written as it is.", "Remove format.")
        return target
    if any(issubclass(cls, PurePath) for cls in result.classes):
        hint = "Return its bytes, or publish it through a type with mappings.file."
        scope.error(("output",), "a Path cannot be published as an item.", hint)
        return target
    target = _with_format(target)
    if target.payload.format is None:
        hint = (
            "Set payload.format to csv, json, jsonl, parquet, avro or orc, "
            "or name a class in output.consumes.mapper."
        )
        scope.error(place, f'"{at[1]}" does not say how to write {records.name}.', hint)
    elif len(records.variants) < len(result.variants):
        scope.error(place, f"{result.name} mixes records with text.", "Give one or the other.")
    elif target.payload.format not in ("json", "jsonl"):
        _check_columns(scope, place, result)
    return target


def _check_columns(scope: Scope, place: Place, result: Shape) -> None:
    typed = [v for v in result.variants if v.cls not in (dict, object) and not is_batch(v.cls)]
    if odd := [variant.name for variant in typed if not variant.fields]:
        hint = "Give records, one at a time: a model, a dataclass or a dict."
        scope.error(place, f"{odd[0]} has no fields to make columns of.", hint)
    elif len({frozenset(variant.fields or ()) for variant in typed}) > 1:
        hint = "Add a last step that turns them into one type."
        scope.error(place, f"the types in {result.name} have different columns.", hint)


def _fit_table(
    scope: Scope, at: Place, target: TargetConfig, result: Shape | None, mapped: bool
) -> TargetConfig:
    if mapped:
        scope.error(_MAPPER, "a table takes records, not rendered bytes.", "Remove the mapper.")
    if target.mode == "overwritePartition":
        if not scope.config.input.selection:
            message = "with overwritePartition, each file would erase the rows of the one before."
            hint = "Set input.selection.mode to together, or use replaceSource."
            scope.error((*at, "mode"), message, hint)
        if not target.partition_by:
            scope.error((*at, "partitionBy"), "overwritePartition needs partitionBy.")
    if result is None:
        return target
    _check_columns(scope, ("output",), result)
    if not result.fields:
        return target
    columns = tuple(scope.field((*at, "partitionBy"), name, result) for name in target.partition_by)
    return target.model_copy(update={"partition_by": columns})


def _method(scope: Scope, output: OutputConfig, name: str, arguments: int) -> Signature | None:
    path = output.consumes.mapper
    if path is None or not hasattr(scope.load(_MAPPER, path), name):
        return None
    return scope.signature(_MAPPER, path, (name,), arguments)


def _plan_mapper(scope: Scope, output: OutputConfig, result: Shape | None) -> MapperPlan | None:
    path = output.consumes.mapper
    if path is None or (found := scope.load(_MAPPER, path)) is None:
        return None
    if not hasattr(found, "group_key") or hasattr(found, "open_group") == hasattr(found, "render"):
        hint = "It needs group_key(item), and either open_group(key, first) or render(key, items)."
        scope.error(_MAPPER, f"{path} is not an output mapper.", hint)
        return None
    group_key = _method(scope, output, "group_key", 1)
    opener, render = _method(scope, output, "open_group", 2), _method(scope, output, "render", 2)
    if group_key is None or not (opener or render):
        return None
    if result:
        scope.check_takes(_MAPPER, f"{path}.group_key", group_key.takes[0], result)
    if opener and opener.gives is not UNSTATED:
        for cls in scope.shape(opener.gives).classes:
            if cls is not object and not hasattr(cls, "on_item"):
                scope.error(_MAPPER, f"{path}.open_group gives {cls.__name__}, with no on_item.")
    return MapperPlan(
        group_key.callee, opener.callee if opener else None, render.callee if render else None
    )
