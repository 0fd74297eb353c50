"""A step of the pipeline, and what happens when it fails."""

from typing import Literal

from pydantic import Field, field_validator

from tpf.model.section import Seconds, Section
from tpf.pipeline.config.awaits import AwaitConfig, IdempotencyConfig
from tpf.pipeline.config.values import Count, Name, Period


class RetryConfig(Section):
    """How often an execution is tried after an exception."""

    attempts: Count = 4
    """Attempts in all, the first included."""
    backoff: Seconds = 5.0
    """The wait before the second attempt. It doubles each time, with jitter."""


class BranchConfig(Section):
    """Another pipeline that gets each item of this step once."""

    pipeline: str
    """Its `appName`."""
    policy: Literal["PRIMARY_REQUIRED", "AUX_REQUIRED", "AUX_OPTIONAL"]
    """A required branch's failure fails this execution; an optional one's goes to the error
    sink."""


class ObserverConfig(Section):
    """Another pipeline that watches this step's items."""

    pipeline: str
    """Its `appName`."""
    policy: Literal["CHECKPOINT_ONLY", "MID_STEP_TAP"]
    """Each item once, and only after success; or at once, as a best effort."""


class CheckpointConfig(Section):
    """Declares a step's output stable. Written as `true`, or with invariants."""

    invariants: tuple[str, ...] = ()
    """Import paths of predicates that every item must satisfy."""


class StepConfig(Section):
    """One step. Types and cardinality come from annotations; where stated here, they must agree."""

    name: Name
    """Unique in the pipeline. An await step's name is part of its idempotency keys."""
    kind: Literal["service", "await"] = "service"
    """`await` sends each item out as a request, and passes on the reply."""
    service: str | None = None
    """The import path of a function, or of a class with `process`."""
    cardinality: Literal["ONE_TO_ONE", "ONE_TO_MANY", "MANY_TO_ONE", "MANY_TO_MANY"] | None = None
    """Whether the step takes, and gives, one item or a stream."""
    input: str | None = None
    """The type that the step takes: a name from `types`, a class's name or an import path."""
    accepts: tuple[str, ...] = ()
    """The types that enter the step, if not all that it can take. Others pass by."""
    output: str | None = None
    """The type that the step gives."""
    outbound_mapper: str | None = None
    """The import path of a function that converts each item that the step gives."""
    terminal: bool = False
    """Marks the last step, which no item may pass by."""
    timeout: Period | None = None
    """A limit on the step. For an await step, on each reply, from the request's first send."""
    concurrency: Count = 1
    """Items in the step at once. Their order is kept."""
    on_error: Literal["fail", "reject"] = "fail"
    """Whether an exception fails the attempt, or sets the item aside."""
    retry: RetryConfig | None = None
    """Overrides the pipeline's `retry`, key by key."""
    on_timeout: Literal["fail", "emit"] = "fail"
    """For an await step: `emit` passes on a `tpf.TimedOut` that holds the request."""
    idempotency: IdempotencyConfig | None = None
    await_: AwaitConfig | None = Field(None, alias="await")
    branch_to: tuple[BranchConfig, ...] = ()
    observe_by: tuple[ObserverConfig, ...] = ()
    checkpoint: CheckpointConfig | None = None

    @field_validator("checkpoint", mode="before", json_schema_input_type=CheckpointConfig | bool)
    @classmethod
    def _switch(cls, given: object) -> object:
        if isinstance(given, bool):
            return {} if given else None
        return given
