"""The checked plan of a pipeline: what the compiler makes and the runtime binds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal

from tpf.model.errors import Problem
from tpf.pipeline.config.document import PipelineConfig
from tpf.pipeline.config.publish import TargetConfig
from tpf.pipeline.config.sources import SourceConfig
from tpf.pipeline.config.steps import RetryConfig, StepConfig
from tpf.pipeline.shapes import Shape


class Cardinality(StrEnum):
    ONE_TO_ONE = "ONE_TO_ONE"
    ONE_TO_MANY = "ONE_TO_MANY"
    MANY_TO_ONE = "MANY_TO_ONE"
    MANY_TO_MANY = "MANY_TO_MANY"

    @classmethod
    def of(cls, *, takes_many: bool, gives_many: bool) -> "Cardinality":
        return cls(f"{'MANY' if takes_many else 'ONE'}_TO_{'MANY' if gives_many else 'ONE'}")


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
class FileInput:
    """How an item's references become the files that a step's function takes."""

    record: type
    """The class of the items. If it is `PayloadRef`, the item itself is the one reference."""
    view: type
    """What the function takes: `Path`, or a class that is built from `fields` by keyword."""
    fields: Mapping[str, str]
    """For a class: each of its attributes, and the record's attribute that fills it."""
    files: tuple[str, ...]
    """The record's attributes to stage. Each holds a reference, a list of them, or None."""
    max_bytes: int | None
    """For all the files of one call together."""


@dataclass(frozen=True, slots=True)
class FileOutput:
    """How the files that a step's function returns are published, and become an item."""

    record: type
    """The class of the items. `StepPlan.emits.coerce` builds one from a dict of attributes."""
    view: type
    """What the function returns or yields: `Path`, or a class with the attributes in `fields`."""
    fields: Mapping[str, str]
    """For a class: each of its attributes, and the record's attribute that it fills."""
    files: tuple[str, ...]
    """The record's attributes whose value is returned as a `Path`, a list of them, or None."""
    carried: Mapping[str, str]
    """Attributes of the input item, and the record's attribute that each is copied to."""
    target_name: str
    target: TargetConfig
    key_template: str
    """Takes `{fileName}`, `{sourceKey}`, `{sourceStem}`, `{executionId}` and `{date}`."""
    max_bytes: int | None
    """For each returned file."""


@dataclass(frozen=True, slots=True)
class FilePlan:
    """A step that works on files. Its `accepts` and `emits` are the records of references."""

    input: FileInput
    output: FileOutput | None
    """None if the function returns ordinary items."""


@dataclass(frozen=True, slots=True)
class ClaimCheck:
    """Moves one field of every item of one class to or from the repository."""

    aspect: str
    action: Literal["reference", "dereference"]
    record: type
    field: str
    ref_field: str
    is_text: bool
    """Whether the value is `str`, to be stored as UTF-8, and not `bytes`."""


@dataclass(frozen=True, slots=True)
class HandoffPlan:
    """Another pipeline that gets the items of a step, as a branch or an observer."""

    pipeline: str
    policy: Literal[
        "PRIMARY_REQUIRED", "AUX_REQUIRED", "AUX_OPTIONAL", "CHECKPOINT_ONLY", "MID_STEP_TAP"
    ]
    tagged: bool
    """`StepPlan.gives.encode_for(item, tagged=...)` is what the other's `input.emits.parse`
    takes."""


@dataclass(frozen=True, slots=True)
class StepPlan:
    name: str
    config: StepConfig
    """The field names in its `idempotency` are spelled as the request's attributes."""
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
    takes: Shape
    """The items that can enter the step."""
    gives: Shape
    """One item of the step's own after `outbound`: what invariants and hand-offs see."""
    files: FilePlan | None = None
    before: tuple[ClaimCheck, ...] = ()
    """Applied in order to each item that enters the step."""
    after: tuple[ClaimCheck, ...] = ()
    """Applied in order to each item that the step gives, after `outbound`."""
    is_checkpoint: bool = False
    """True if it is declared one, and for the last step."""
    invariants: tuple[Callee, ...] = ()
    """Predicates on each item that the step gives."""
    handoffs: tuple[HandoffPlan, ...] = ()


@dataclass(frozen=True, slots=True)
class InputPlan:
    source_name: str | None
    source: SourceConfig | None
    form: InputForm
    mapper: Callee | None
    emits: Shape
    """What reaches the first step. For RECORDS one row, for BATCHES one batch."""
    row: type | None = None
    """For RECORDS and BATCHES: the class of a row, or None if columns and types are inferred."""
    bundle_keys: Mapping[str, str] = field(default_factory=dict)
    """For BUNDLE: each attribute, and the key below the source's prefix whose reference fills it.
    `emits.coerce` builds the record from a dict of attributes."""
    bundle_into: str | None = None
    """For BUNDLE: the attribute that takes the list of references."""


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
    """With what was implied filled in: `payload.format`, `payload.compression`, `on_conflict`, and
    `grouping.by` spelled as the items' attribute."""
    mapper: MapperPlan | None
    on_published: Callee | None = None
    """Takes one argument, which describes a published object."""
    rejects: "OutputPlan | None" = None
    """The target of `output.rejectsTo`. Its format is JSON Lines unless it says otherwise."""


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

    @property
    def has_one_item(self) -> bool:
        """Whether no step is ever given, or gives, more than one item."""
        is_stream = self.input.form in (InputForm.RECORDS, InputForm.BATCHES)
        return not is_stream and all(s.cardinality is Cardinality.ONE_TO_ONE for s in self.steps)
