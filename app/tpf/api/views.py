"""What the API and the command line show, in the JSON form that both print."""

import json
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar
from uuid import UUID

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel
from pydantic_core import to_jsonable_python

from tpf.model.status import Status

T = TypeVar("T")


class View(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )

    def as_json(self) -> str:
        """ASCII, which a terminal cannot misread and which can carry half a character."""
        return json.dumps(self.model_dump(), default=to_jsonable_python)


def parsed(payload: bytes | None) -> Any:
    """A stored item, for a view."""
    return None if payload is None else json.loads(payload)


class Page(View, Generic[T]):
    data: list[T]
    next: str | None = None
    """Pass it as `cursor` for the next page. Null on the last."""


class Execution(View):
    id: UUID
    pipeline: str
    status: Status
    source_key: str
    attempt: int
    error_code: str | None
    error_message: str | None
    error_step: str | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    due_at: datetime | None
    """When a waiting execution is next tried."""


class SourceObject(View):
    key: str
    size_bytes: int
    etag: str
    version_id: str | None


class Output(View):
    target: str
    key: str
    size_bytes: int
    items: int | None
    checksum: str
    content_type: str | None
    replaced: bool
    """A later version has taken its place."""


class Step(View):
    name: str
    received: int
    emitted: int
    rejected: int
    seconds: float


class Unit(View):
    step: str
    transport: str
    sealed: bool
    items: int
    requests: int
    reused: int
    unsent: int
    in_flight: int
    timed_out: int
    failed: int
    waiting: bool
    """The execution is parked on this unit now."""
    created_at: datetime
    sealed_at: datetime | None
    parked_at: datetime | None
    released_at: datetime | None


class Detail(Execution):
    objects: list[SourceObject]
    outputs: list[Output]
    """The first 1,000."""
    output_count: int
    rejected_items: int
    steps: list[Step]
    units: list[Unit]


class Completions(View):
    step: str
    admitted: int
    """Stored before their deadline."""
    held: int
    """Of those, stored since the execution last parked here."""
    released: bool
    """Whether they woke the parked execution."""
    dropped: dict[str, int]
    """By reason."""


class Event(View):
    at: datetime
    event: str
    step: str | None = None


class Replay(Detail):
    completions: list[Completions]
    events: list[Event]


class Rejected(View):
    step: str | None
    """Null for a row that could not be read."""
    record: int | None
    """The input record that it came from, counted from 1."""
    reason: str
    item: Any


class Result(Page[Any]):
    """`data` has the last step's items, for a pipeline with no target."""

    status: Status
    outputs: list[Output]


class Interaction(View):
    step_id: str
    record: int | None
    interaction_id: UUID
    state: Literal["unsent", "unanswered", "answered", "replaced"]
    sends: int = 0
    sent_at: datetime | None = None
    answered_at: datetime | None = None
    error: str | None = None
    request_payload: Any = None
    response_payload: Any = None


class Changed(View):
    count: int
