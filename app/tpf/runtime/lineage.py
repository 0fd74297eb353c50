"""Follows an output item back through steps, awaits and parent pipelines to its source."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from tpf.flow.scope import MANY_RECORDS, WHOLE_INPUT
from tpf.ingest.identity import decode_objects
from tpf.links import origins
from tpf.model.errors import UsageError
from tpf.store import lineage
from tpf.store.database import Tx
from tpf.store.lineage import Traced

_REQUESTS_SHOWN = 20

Origin = Literal["record", "batch", "wholeInput", "manyRecords"]


class _Part(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, use_attribute_docstrings=True
    )


class TracedRequest(_Part):
    interaction_id: UUID
    state: str | None
    sent_at: datetime | None
    answered_at: datetime | None


class TracedStep(_Part):
    """A step that the item came out of, or passed by."""

    name: str
    requests: list[TracedRequest]
    """For an await: the first of the requests that were made from the item's origin."""
    request_count: int


class TracedObject(_Part):
    key: str
    etag: str
    version_id: str | None
    size_bytes: int


class Hop(_Part):
    """The item's way through one execution."""

    execution_id: UUID
    pipeline: str
    item: int
    """Its number in the output or, in a parent, among the items of `handed_on_by`."""
    handed_on_by: str | None = None
    policy: str | None = None
    origin: Origin
    """`batch`: some record of the batch that starts at `record`. `manyRecords`: a step that takes
    a stream made it, of any of the items that it read."""
    record: int | None
    """From 1, within the object."""
    pruned: bool
    """Its history is gone, so steps and source are unknown."""
    steps: list[TracedStep]
    source_key: str | None
    objects: list[TracedObject]


class Lineage(_Part):
    hops: list[Hop]
    """From the execution that was asked about to the one that read the source."""


class NoLineage(UsageError):
    code = "NOT_FOUND"


async def trace(tx: Tx, execution_id: UUID, item: int) -> Lineage:
    """`item` counts from 1, in the order in which items left the last step."""
    if (found := await lineage.execution(tx, execution_id)) is None:
        raise NoLineage(f"There is no execution {execution_id}.")
    if found.status != "SUCCEEDED":
        raise NoLineage(f"Execution {execution_id} is {found.status}, so it has no output.")
    if (origin := await _origin(tx, execution_id, found, item)) is None:
        raise NoLineage(f"Execution {execution_id} has no output item {item}.")
    hops = [await _hop(tx, execution_id, found.pipeline, found, item, origin, None)]
    while parent := await lineage.parent(tx, hops[-1].execution_id):
        found = await lineage.execution(tx, parent.id)
        place = (parent.position, parent.origin, parent.step)
        hops.append(await _hop(tx, parent.id, parent.pipeline, found, *place))
        hops[-1].policy = parent.policy
    return Lineage(hops=hops)


async def _origin(tx: Tx, execution_id: UUID, found: Traced, item: int) -> int | None:
    start, *steps = found.totals
    if (origin := await lineage.result_origin(tx, execution_id, len(steps), item)) is not None:
        return origin
    if stored := await lineage.runs(tx, execution_id, origins.KIND, item):
        return origins.origin_in(*stored, item)
    run = origins.obvious(start[2], [(step[1], step[2]) for step in steps])
    return origins.origin_in([run], run[0], item)


async def _hop(
    tx: Tx,
    execution_id: UUID,
    pipeline: str,
    found: Traced | None,
    item: int,
    origin: int,
    last_step: str | None,
) -> Hop:
    names = [row[0] for row in found.totals[1:]] if found else []
    if last_step in names:
        del names[names.index(last_step) + 1 :]
    steps = {name: TracedStep(name=name, requests=[], request_count=0) for name in names}
    for name, key, state, sent_at, answered_at, among in await lineage.requests(
        tx, execution_id, origin, _REQUESTS_SHOWN
    ):
        if step := steps.get(name):
            step.request_count = among
            step.requests.append(
                TracedRequest(
                    interaction_id=key, state=state, sent_at=sent_at, answered_at=answered_at
                )
            )
    versions = decode_objects(found.objects) if found and found.objects else []
    kind: Origin = "manyRecords" if origin == MANY_RECORDS else "wholeInput"
    record = None
    if origin > WHOLE_INPUT:
        in_batches = await lineage.mark(tx, execution_id, origins.IN_BATCHES, origin)
        kind, record = "batch" if in_batches else "record", origin
        if start := await lineage.mark(tx, execution_id, origins.OBJECT_START, origin):
            record = origin - start[0] + 1
            versions = [version for version in versions if version.key.encode() == start[1]]
    return Hop(
        execution_id=execution_id,
        pipeline=pipeline,
        item=item,
        handed_on_by=last_step,
        origin=kind,
        record=record,
        pruned=found is None,
        steps=list(steps.values()),
        source_key=found.source_key if found else None,
        objects=[
            TracedObject(key=v.key, etag=v.etag, version_id=v.version, size_bytes=v.size)
            for v in versions
        ],
    )
