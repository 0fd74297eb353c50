"""Rewrites a plan for a test: other folders, other functions, no waiting."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

from tpf.model.errors import UsageError
from tpf.pipeline.config.awaits import TransportConfig
from tpf.pipeline.config.document import ErrorSinkConfig
from tpf.pipeline.config.publish import TargetConfig
from tpf.pipeline.config.repository import FilesystemRepository
from tpf.pipeline.config.sources import SourceConfig
from tpf.pipeline.plan import Plan, StepPlan
from tpf.pipeline.signatures import read_signature
from tpf.pipeline.user_code import Unusable

Place = TypeVar("Place", SourceConfig, TargetConfig)


def sandboxed(plan: Plan, folder: Path) -> Plan:
    """Every store becomes a folder below `folder`, and no request leaves the process."""

    def moved(section: Place) -> Place:
        root = folder / _folder_name(plan, section)
        changes: dict[str, Any] = {"location": {"warehouse": str(root)}, "catalog": {}}
        if section.kind == "object":
            location = {"root": str(root), "prefix": section.location.get("prefix", "")}
            changes = {"provider": "filesystem", "location": location}
        if isinstance(section, SourceConfig):
            root.mkdir(parents=True, exist_ok=True)
        return section.model_copy(update={"binding": None, **changes})

    plan = _with_sources(plan, moved)
    targets = {name: moved(target) for name, target in plan.config.publish.items()}
    changes: dict[str, Any] = {"publish": targets, "error_sink": ErrorSinkConfig()}
    if plan.config.repository is not None:
        local = FilesystemRepository(root=str(folder / "repository"))
        changes["repository"] = plan.config.repository.model_copy(
            update={"provider": "filesystem", "filesystem": local, "s3": None}
        )
    plan = replace(plan, config=plan.config.model_copy(update=changes))
    local_plan: Plan = _with_targets(plan, moved)
    steps = [held(s) if s.awaits and not s.awaits.function else s for s in local_plan.steps]
    return replace(local_plan, steps=tuple(steps))


def _folder_name(plan: Plan, section: SourceConfig | TargetConfig) -> str:
    """Sections that share a folder or a bucket, in any of the pipelines, go on sharing one."""
    place = {key: value for key, value in section.location.items() if key != "prefix"}
    if section.provider == "filesystem":
        root = (plan.file.parent / place["root"]).resolve()
        return str(root.relative_to(root.anchor))
    digest = sha256(repr(sorted(place.items()) or (plan.name, type(section))).encode()).hexdigest()
    return f"{section.provider}-{digest[:12]}"


def hurried(plan: Plan) -> Plan:
    """Files need not settle, and a retry follows at once."""

    def settled(source: SourceConfig) -> SourceConfig:
        return source.model_copy(update={"poll": source.poll.model_copy(update={"settle": 0})})

    at_once = {"backoff": 0.0}
    retry = plan.config.retry.model_copy(update=at_once)
    steps = tuple(replace(s, retry=s.retry.model_copy(update=at_once)) for s in plan.steps)
    plan = replace(plan, config=plan.config.model_copy(update={"retry": retry}), steps=steps)
    return _with_sources(plan, settled)


def held(step: StepPlan) -> StepPlan:
    """An await whose requests wait for the test's answer."""
    if step.awaits is None:
        raise UsageError(f'"{step.name}" is no await step.')
    step = replace(step, awaits=replace(step.awaits, function=None))
    return _with_transport(step, TransportConfig(type="interaction-api"))


def replaced(step: StepPlan, function: Callable[..., Any]) -> StepPlan:
    path = getattr(function, "__qualname__", repr(function))
    try:
        callee = read_signature(path, function, ("process",), 1, {}).callee
    except Unusable as error:
        raise UsageError(" ".join(error.args)) from None
    if step.awaits is None:
        return replace(step, service=callee)
    step = replace(step, awaits=replace(step.awaits, function=callee))
    return _with_transport(step, TransportConfig(type="function", service=path))


def _with_transport(step: StepPlan, transport: TransportConfig) -> StepPlan:
    assert step.config.await_ is not None
    settings = step.config.await_.model_copy(update={"transport": transport})
    return replace(step, config=step.config.model_copy(update={"await_": settings}))


def _with_sources(plan: Plan, change: Callable[[SourceConfig], SourceConfig]) -> Plan:
    sources = {name: change(source) for name, source in plan.config.sources.items()}
    start = plan.input
    if start.source is not None:
        start = replace(start, source=change(start.source))
    return replace(plan, config=plan.config.model_copy(update={"sources": sources}), input=start)


def _with_targets(part: Any, change: Callable[[TargetConfig], TargetConfig]) -> Any:
    """Finds a target wherever a plan holds one, so that none can be left pointing outside."""
    if isinstance(part, TargetConfig):
        return change(part)
    if type(part) is tuple:
        return tuple(_with_targets(each, change) for each in part)
    if is_dataclass(part) and type(part).__module__ == Plan.__module__:
        values = {f.name: _with_targets(getattr(part, f.name), change) for f in fields(part)}
        return replace(part, **values)  # type: ignore[type-var]
    return part
