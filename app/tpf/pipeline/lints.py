"""Warnings: things that run, but are probably not what was meant."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tpf.pipeline.config.publish import TargetConfig
from tpf.pipeline.config.sources import SourceConfig
from tpf.pipeline.findings import Place
from tpf.pipeline.plan import FileOutput, OutputPlan, StepPlan
from tpf.pipeline.scope import Scope


def lint(scope: Scope, steps: Sequence[StepPlan], output: OutputPlan | None) -> None:
    config = scope.config
    written = [(f.target_name, f.target, f.key_template) for f in _file_outputs(steps)]
    for plan in (output, output.rejects if output else None):
        if plan:
            written.append((plan.target_name, plan.target, _output_template(plan.target)))
    for section, entries, used in (
        ("sources", config.sources, {config.input.from_}),
        ("publish", config.publish, {name for name, _, _ in written}),
    ):
        for name in entries:
            if name not in used:
                scope.findings.warn((section, name), f'nothing uses "{name}".')
    if config.input.from_:
        _own_output(scope, config.input.from_, written)
    for index, step in enumerate(steps):
        if step.service:
            _design(scope, ("steps", index), step)


def _file_outputs(steps: Sequence[StepPlan]) -> list[FileOutput]:
    return [step.files.output for step in steps if step.files and step.files.output]


def _output_template(target: TargetConfig) -> str:
    if target.payload.format and "key_template" not in target.naming.model_fields_set:
        return f"{{sourceStem}}.{target.payload.format}"
    return target.naming.key_template


def _design(scope: Scope, at: Place, step: StepPlan) -> None:
    """A step owns the types that it checkpoints or hands on. Others are nobody else's concern."""
    lints, owns = scope.config.lints, bool(step.config.checkpoint or step.handoffs)
    for variant in step.gives.variants:
        has_status = "status" in (variant.fields or ())
        if lints.status_fields and has_status and (owns or variant.cls in step.accepts):
            scope.findings.warn(
                at,
                f'step "{step.name}" passes on {variant.name}, which has a "status" field.',
                "A type for each outcome lets tpf check that all are handled. "
                "To keep it, set lints.statusFields to false.",
            )
        if lints.in_place_updates and owns and _is_mutable(variant.cls):
            scope.findings.warn(
                at,
                f'step "{step.name}" shares {variant.name}, which can be updated in place.',
                "Freeze the type and return copies, or set lints.inPlaceUpdates to false.",
            )


def _is_mutable(cls: Any) -> bool:
    if hasattr(cls, "__dataclass_params__"):
        return not cls.__dataclass_params__.frozen
    return hasattr(cls, "model_config") and not cls.model_config.get("frozen")


def _own_output(scope: Scope, name: str, written: list[tuple[str, TargetConfig, str]]) -> None:
    source = scope.config.sources[name]
    if source.provider == "stdio":
        return
    store, start = _place_of(scope, source)
    places: list[tuple[Place, str, str]] = [
        (("publish", target_name), _place_of(scope, target)[1], template)
        for target_name, target, template in written
        if _place_of(scope, target)[0] == store
    ]
    if source.after.prefix:
        root = _place_of(scope, source, below_prefix=False)[1]
        places.append((("sources", name, "after"), f"{root}{source.after.prefix}/", "{sourceKey}"))
    for place, folder, template in places:
        keys = (f"{folder}{key}".replace("//", "/") for key in _sample_keys(source, template))
        if any(key.startswith(start) and _passes(source, key[len(start) :]) for key in keys):
            scope.findings.warn(
                place,
                f'what is written here lies inside the source "{name}" and matches its filter.',
                "tpf never ingests its own output, but a folder of its own is clearer.",
            )


def _place_of(
    scope: Scope, section: SourceConfig | TargetConfig, *, below_prefix: bool = True
) -> tuple[str, str]:
    """The store, and the text that comes before the section's keys there."""
    location = {key: value for key, value in section.location.items() if key != "region"}
    prefix = str(location.pop("prefix", "")) * below_prefix
    if section.provider == "filesystem":
        return "filesystem", f"{(scope.folder.path / location['root'] / prefix).resolve()}/"
    return repr((section.provider, section.binding, sorted(location.items()))), prefix


def _sample_keys(source: SourceConfig, template: str) -> Iterator[str]:
    for pattern in source.filter.include or ("x.dat",):
        key = re.sub(r"[*?]+", "x", pattern.replace("**/", ""))
        named = re.sub(r"\{(groupKey|sourceKey|fileName)\}", key.replace("\\", ""), template)
        yield re.sub(
            r"\{[^}]*\}", "x", named.replace("{sourceStem}", key.rpartition(".")[0] or key)
        )


def _passes(source: SourceConfig, key: str) -> bool:
    rules = source.filter
    if re.search(r"(^|/)\.", key) or (rules.exclude and rules.compile(*rules.exclude).match(key)):
        return False
    return not rules.include or bool(rules.compile(*rules.include).match(key))
