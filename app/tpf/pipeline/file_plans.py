"""Plans the steps that see files where the pipeline carries references."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_camel

from tpf.model.reference import PayloadRef
from tpf.pipeline.annotations import attribute, field_types, mentioned, required_fields, type_name
from tpf.pipeline.config.publish import TargetConfig
from tpf.pipeline.config.steps import StepConfig
from tpf.pipeline.config.types import FileOptions
from tpf.pipeline.findings import Place
from tpf.pipeline.plan import FileInput, FileOutput
from tpf.pipeline.scope import Scope
from tpf.pipeline.shapes import Shape
from tpf.pipeline.signatures import UNSTATED, Signature
from tpf.pipeline.templates import OF_FILE, placeholders

_FOR_ITEMS = {"naming", "grouping", "manifest", "on_published"}


@dataclass(frozen=True, slots=True)
class _Mapping:
    """One type's `mappings.file`."""

    name: str
    at: Place
    """The place of its options."""
    record: type
    view: type
    options: FileOptions


def check_file_mappings(scope: Scope) -> None:
    """What must hold whether or not a step uses the mapping."""
    for mapping in _mappings(scope):
        at, options, record = mapping.at, mapping.options, mapping.record
        placeholders(scope.findings, (*at, "key"), options.key, OF_FILE)
        if options.target:
            target = scope.findings.named(
                (*at, "target"), options.target, "publish", scope.config.publish
            )
            if target and (target.kind == "table" or target.provider == "stdio"):
                message = f'a file that is published to "{options.target}" cannot be read again.'
                scope.error((*at, "target"), message, "Use a target that stores objects.")
            elif target:
                _refuse_idle_keys(scope, options.target, target)
        references = _references(scope, record)
        if not references:
            scope.error(at[:-1], f"{mapping.name} has no payload_ref field to be a file.")
        elif mapping.view is Path and [*_fields(record).values()] not in ([PayloadRef], []):
            hint = "Name a class with Path fields as the mapping's type."
            scope.error((*at[:-1], "type"), f"{mapping.name} holds more than one reference.", hint)
        listed = _named(scope, mapping, "fields", options.fields)
        carried = _named(scope, mapping, "carryFields", options.carry_fields)
        if listed and (missing := [n for n in _fields(record) if n not in (*listed, *carried)]):
            scope.error((*at, "fields"), f'fields must name every field, and lacks "{missing[0]}".')
        for key, names in (
            ("materializeFields", options.materialize_fields),
            ("publishFields", options.publish_fields),
        ):
            for name in set(_named(scope, mapping, key, names or ())) - set(references):
                if name in _fields(record):
                    scope.error((*at, key), f'"{name}" is not a payload_ref field.')


def _refuse_idle_keys(scope: Scope, name: str, target: TargetConfig) -> None:
    output = scope.config.output
    if output and name in (output.to, output.rejects_to):
        return
    idle: list[Place] = [(to_camel(key),) for key in sorted(target.model_fields_set & _FOR_ITEMS)]
    idle += [("payload", to_camel(k)) for k in target.payload.model_fields_set - {"content_type"}]
    if target.upload.object_size_bytes:
        idle.append(("upload",))
    for place in idle:
        key = "an object size" if place == ("upload",) else ".".join(map(str, place))
        message = f'{key} has no effect on "{name}", which takes only the files of steps.'
        scope.error(("publish", name, *place), message, "Remove it. options.key names the files.")


def file_input(
    scope: Scope, at: Place, step: StepConfig, found: Signature, flow: Shape | None
) -> FileInput | None:
    """With no `flow`, only what the step itself states is considered."""
    candidates = [m for m in _mappings(scope) if _sees(scope, found.takes[0], m, step.input)]
    if step.input is None:
        candidates = [
            m for m in candidates if (m.record in flow.classes if flow else m.view is not Path)
        ]
    if len(candidates) > 1 and flow:
        names = " or ".join(mapping.name for mapping in candidates)
        scope.error(at, f'step "{step.name}" could take {names}.', "Say which with input.")
    if candidates:
        mapping = candidates[0]
        files = _files(scope, mapping, "materializeFields", mapping.options.materialize_fields)
        fields = _view_fields(scope, mapping, files, carried=())
        staged = FileInput(mapping.record, mapping.view, fields, files, mapping.options.max_bytes)
    elif _takes_bare_reference(scope, step, found, flow):
        staged = FileInput(PayloadRef, Path, {}, (), None)
    else:
        return None
    if found.takes_stream:
        scope.error(at, f'step "{step.name}" works on files, so it takes one item at a time.')
    return staged


def file_output(
    scope: Scope, at: Place, step: StepConfig, found: Signature, staged: FileInput | None
) -> FileOutput | None:
    candidates = [m for m in _mappings(scope) if _sees(scope, found.gives, m, step.output)]
    candidates = [m for m in candidates if step.output or m.view is not Path]
    if not candidates:
        if (
            staged
            and found.gives is not UNSTATED
            and any(cls is Path for _, cls in mentioned(found.gives))
        ):
            hint = "Set its output to a type whose mappings.file names a target."
            scope.error(at, f'the files of step "{step.name}" are removed when it returns.', hint)
        return None
    mapping, options = candidates[0], candidates[0].options
    target = scope.config.publish.get(options.target or "")
    if staged is None:
        hint = "Let it take a Path, or a type with mappings.file, and write beside that file."
        scope.error(at, f'step "{step.name}" returns files, but has no workspace.', hint)
    if options.target is None:
        message = f'step "{step.name}" returns {mapping.name}, whose files need a target.'
        scope.error((*mapping.at, "target"), message, "Name an entry of publish in options.target.")
    if found.gives_stream and mapping.view is not Path:
        scope.error(at, f'step "{step.name}" returns a record of files, so it is ONE_TO_ONE.')
    carried = _carried(scope, mapping, staged.record) if staged else {}
    files = _files(scope, mapping, "publishFields", options.publish_fields)
    files = tuple(name for name in files if name not in carried.values())
    fields = _view_fields(scope, mapping, files, tuple(carried.values()))
    if target is None:
        # The fault is reported; this keeps the step's type for the checks that follow.
        target = TargetConfig(provider="filesystem")
    if not placeholders(scope.findings, (*mapping.at, "key"), options.key, OF_FILE):
        if found.gives_stream or len(files) > 1:
            scope.error((*mapping.at, "key"), "every file would get this key.", "Add {fileName}.")
        if "on_conflict" not in target.model_fields_set:
            target = target.model_copy(update={"on_conflict": "overwrite"})
    return FileOutput(
        record=mapping.record,
        view=mapping.view,
        fields=fields,
        files=files,
        carried=carried,
        target_name=options.target or "",
        target=target,
        key_template=options.key,
        max_bytes=options.max_bytes,
    )


def _mappings(scope: Scope) -> Iterator[_Mapping]:
    for name, declared in scope.types.declared.items():
        if file := declared.mappings.file:
            at = (*scope.types.place(name), "mappings", "file")
            view = scope.load((*at, "type"), file.type)
            if view is Path or field_types(view):
                yield _Mapping(name, (*at, "options"), scope.types.built[name], view, file.options)
            elif view is not None:
                hint = "Use pathlib.Path, or a dataclass or model with Path fields."
                scope.error((*at, "type"), f"{file.type} cannot hold files.", hint)


def _sees(scope: Scope, annotation: Any, mapping: _Mapping, stated: str | None) -> bool:
    if stated is not None and stated != mapping.name:
        return False
    if annotation is UNSTATED:
        return stated is not None
    return scope.shape(annotation).classes == (mapping.view,)


def _takes_bare_reference(
    scope: Scope, step: StepConfig, found: Signature, flow: Shape | None
) -> bool:
    if scope.shape(found.takes[0]).classes != (Path,) or step.input:
        return False
    if flow:
        return PayloadRef in flow.classes and Path not in flow.classes
    return any(mapping.name == step.output for mapping in _mappings(scope))


def _fields(record: type) -> dict[str, Any]:
    return field_types(record) or {}


def _references(scope: Scope, record: type) -> tuple[str, ...]:
    kinds = {
        name: {v.cls for v in scope.shape(kind).leaves()} for name, kind in _fields(record).items()
    }
    return tuple(name for name, classes in kinds.items() if classes == {PayloadRef})


def _named(scope: Scope, mapping: _Mapping, key: str, names: Sequence[str]) -> tuple[str, ...]:
    return tuple(scope.field((*mapping.at, key), n, scope.shape(mapping.record)) for n in names)


def _files(
    scope: Scope, mapping: _Mapping, key: str, names: Sequence[str] | None
) -> tuple[str, ...]:
    return (
        _references(scope, mapping.record) if names is None else _named(scope, mapping, key, names)
    )


def _carried(scope: Scope, mapping: _Mapping, source: type) -> dict[str, str]:
    place, carried = (*mapping.at, "carryFields"), {}
    for name in mapping.options.carry_fields:
        ours, theirs = (
            attribute(mapping.record, name),
            scope.field(place, name, scope.shape(source)),
        )
        if ours and theirs in _fields(source):
            carried[theirs] = ours
            given = scope.shape(_fields(source)[theirs])
            scope.check_takes(place, f"{mapping.name}.{name}", _fields(mapping.record)[ours], given)
    return carried


def _view_fields(
    scope: Scope, mapping: _Mapping, files: Sequence[str], carried: Sequence[str]
) -> dict[str, str]:
    """Each attribute of the class that steps see, and the record's attribute behind it."""
    if mapping.view is Path:
        return {}
    place, view = (*mapping.at[:-1], "type"), mapping.view
    record, own = _fields(mapping.record), _fields(view)
    listed = _named(scope, mapping, "fields", mapping.options.fields) or tuple(record)
    listed = tuple(name for name in listed if name in record and name not in carried)
    fields = {}
    for name in listed:
        expected = type_name(record[name])
        expected = expected.replace("PayloadRef", "Path") if name in files else expected
        if (found := attribute(view, name)) is None:
            scope.error(place, f'{view.__name__} needs a field "{name}", of type {expected}.')
            continue
        fields[found] = name
        if type_name(own[found]).removesuffix(" | None") != expected.removesuffix(" | None"):
            message = f'{view.__name__} has "{found}" as {type_name(own[found])}, not {expected}.'
            scope.error(place, message, "Staged and published references are Path; others stay.")
    for name in sorted(required_fields(view) - set(fields)):
        scope.error(
            place, f'{view.__name__} has a field "{name}" that {mapping.name} does not fill.'
        )
    if mapping.options.fields and [name for name in own if name in fields] != list(fields):
        message = f"fields must be in the order of {view.__name__}: {', '.join(own)}."
        scope.error((*mapping.at, "fields"), message)
    return fields
