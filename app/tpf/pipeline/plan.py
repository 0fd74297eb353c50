"""The checked plan of a pipeline: what the compiler makes and the runtime binds."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from tpf.pipeline.config.document import PipelineConfig
from tpf.pipeline.config.publish import TargetConfig
from tpf.pipeline.config.sources import SourceConfig
from tpf.pipeline.config.steps import RetryConfig, StepConfig
from tpf.pipeline.shapes import Shape

from tpf.model.errors import Problem


class Cardinality(StrEnum):
    ONE_TO_ONE = "ONE_TO_ONE"
    ONE_TO_MANY = "ONE_TO_MANY"
    MANY_TO_ONE = "MANY_TO_ONE"
    MANY_TO_MANY = "MANY_TO_MANY"


class InputForm(StrEnum):
    """What the engine makes of an admitted input, for the input mapper or else the first step."""

    SNAPSHOT = "snapshot"
    REFERENCE = "reference"
    PATH = "path"
    BYTES = "bytes"
    TEXT = "text"
    RECORDS = "records"
    BATCHES = "batches"
    BUNDLE = "bundle"
    """A record of references, filled by `selection.keys` or `selection.into`."""
    VALUE = "value"
    """A stored value that came from REST, gRPC or another pipeline."""


@dataclass(frozen=True, slots=True)
class Callee:
    """A user's function, or the method of a user's class that is built once per worker."""

    path: str
    owner: type | None
    function: Callable[..., Any]
    """With an `owner`, the unbound method."""
    is_async: bool
    """A coroutine function or an async generator function."""
    context_parameter: str | None
    takes_async_stream: bool = False
    """Its first parameter is an `AsyncIterator`."""


@dataclass(frozen=True, slots=True)
class AwaitPlan:
    request: Shape
    """One request: an item, or a list of them for the MANY_TO_* cardinalities."""
    reply: Shape
    """One stored reply: an item, or a list of them for the *_TO_MANY cardinalities."""
    passing: Shape | None
    """The items that pass this step by, if any can."""
    function: Callee | None
    """The `function` transport's service."""
    completion: Shape | None
    """The smaller reply that `projector(request, completion)` turns into `reply`."""
    projector: Callee | None


@dataclass(frozen=True, slots=True)
class StepPlan:
    name: str
    config: StepConfig
    cardinality: Cardinality
    accepts: tuple[type, ...]
    """An item enters the step if it is an instance of one of these."""
    bypassed: bool
    """Whether an item that the step does not accept can reach it."""
    emits: Shape
    """One item that the step returns or yields, before `outbound`."""
    may_skip: bool
    """Whether the annotation allows None, which stands for no item."""
    service: Callee | None
    awaits: AwaitPlan | None
    outbound: Callee | None
    leaves: Shape
    """Everything that flows on after this step, bypassing items included."""
    retry: RetryConfig
    """The step's own settings, or else the pipeline's."""


@dataclass(frozen=True, slots=True)
class InputPlan:
    source_name: str | None
    source: SourceConfig | None
    form: InputForm
    mapper: Callee | None
    emits: Shape
    """What reaches the first step."""


@dataclass(frozen=True, slots=True)
class MapperPlan:
    """An output mapper. Exactly one of `open_group` and `render` is set."""

    group_key: Callee
    open_group: Callee | None
    render: Callee | None


@dataclass(frozen=True, slots=True)
class OutputPlan:
    target_name: str
    target: TargetConfig
    mapper: MapperPlan | None


@dataclass(frozen=True, slots=True)
class Plan:
    name: str
    file: Path
    """Absolute. Relative paths in the configuration start at its folder."""
    config: PipelineConfig
    input: InputPlan
    steps: tuple[StepPlan, ...]
    result: Shape
    """What leaves the last step."""
    output: OutputPlan | None
    warnings: tuple[Problem, ...]
