"""What a test reads back: executions, rejects and pending requests."""

import json
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from tpf.model.status import Status
from tpf.pipeline.plan import Plan


@dataclass(frozen=True, slots=True)
class Rejected:
    step: str | None
    """None for a row that the source's reader set aside."""
    record: int | None
    reason: str
    item: Any
    """As JSON data."""


@dataclass(frozen=True, slots=True)
class Execution:
    id: UUID
    pipeline: str
    source_key: str
    status: Status
    attempt: int
    error_code: str | None
    error: str | None
    error_step: str | None
    outputs: list[str]
    """The keys that it published."""
    rejects: list[Rejected]
    results: list[Any] = field(repr=False)
    """Without an `output`: what left the last step, as JSON data."""


@dataclass(frozen=True, slots=True)
class PendingRequest:
    key: UUID
    """Its idempotency key."""
    pipeline: str
    step: str
    execution_id: UUID
    source_key: str
    payload: Any


def execution_of(plan: Plan, row: Any) -> Execution:
    names = dict(enumerate(step.name for step in plan.steps))
    return Execution(
        id=row["id"],
        pipeline=plan.name,
        source_key=row["source_key"],
        status=Status(row["status"]),
        attempt=row["attempt"],
        error_code=row["error_code"],
        error=row["error_message"],
        error_step=row["error_step"],
        outputs=row["outputs"],
        rejects=[
            Rejected(names.get(step), origin if origin > 0 else None, reason, json.loads(payload))
            for kind, step, origin, payload, reason in row["items"]
            if kind == "reject"
        ],
        results=[
            json.loads(payload) for kind, _, _, payload, _ in row["items"] if kind == "result"
        ],
    )
