"""The tables' columns for SQLAlchemy Core. The migrations own keys, indexes and defaults."""

from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    Uuid,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

metadata = MetaData(schema="tpf")

_MOMENT = DateTime(timezone=True)


class _Optional(NamedTuple):
    type: Any


def _table(name: str, /, **columns: Any) -> Table:
    def column(name: str, kind: Any) -> Column[Any]:
        optional = isinstance(kind, _Optional)
        return Column(name, kind.type if optional else kind, nullable=optional)

    return Table(name, metadata, *(column(*each) for each in columns.items()))


pipelines = _table(
    "pipelines",
    id=Integer,
    name=Text,
    paused=Boolean,
    key_shape=JSONB,
    polled_at=_Optional(_MOMENT),
    arrived_at=_Optional(_MOMENT),
    poll_error=_Optional(Text),
    poll_asked=Boolean,
)

workers = _table(
    "workers",
    id=Uuid,
    host=Text,
    supervisor_pid=Integer,
    pid=Integer,
    pipeline_ids=ARRAY(Integer),
    started_at=_MOMENT,
    lease_until=_MOMENT,
)

ledger = _table(
    "ledger",
    identity=Uuid,
    execution_id=Uuid,
    admitted_at=_MOMENT,
    pipeline_id=Integer,
    generation=Integer,
    source_key=Text,
    outcome=_Optional(Text),
)

sightings = _table(
    "sightings",
    pipeline_id=Integer,
    duplicates=Integer,
    identity=Uuid,
    seen_at=_MOMENT,
    key=Text,
    fingerprint=Text,
    revision=_Optional(BigInteger),
)

executions = _table(
    "executions",
    id=Uuid,
    identity=Uuid,
    arrival=BigInteger,
    created_at=_MOMENT,
    pipeline_id=Integer,
    fence=Integer,
    attempt=Integer,
    failures=Integer,
    outages=Integer,
    losses=Integer,
    reopened=Integer,
    generation=Integer,
    suspect=Boolean,
    outdated=Boolean,
    delivered=Boolean,
    status=Text,
    source_key=Text,
    objects=_Optional(LargeBinary),
    body=_Optional(LargeBinary),
    worker_id=_Optional(Uuid),
    due_at=_Optional(_MOMENT),
    parked_on=_Optional(BigInteger),
    publishing=_Optional(Text),
    totals=_Optional(JSONB),
    error_code=_Optional(Text),
    error_message=_Optional(Text),
    error_step=_Optional(Text),
    started_at=_Optional(_MOMENT),
    finished_at=_Optional(_MOMENT),
)

items = _table(
    "items",
    execution_id=Uuid,
    position=BigInteger,
    origin=BigInteger,
    step=Integer,
    kind=Text,
    payload=LargeBinary,
    reason=_Optional(Text),
)

gates = _table(
    "gates",
    id=Integer,
    pipeline_id=Integer,
    step=Text,
    transport=Text,
    tokens=Double,
    refilled_at=_MOMENT,
    in_flight_at_most=_Optional(BigInteger),
)

units = _table(
    "units",
    id=BigInteger,
    execution_id=Uuid,
    gate_id=Integer,
    reopened=Integer,
    streaming=Boolean,
    emits_timeouts=Boolean,
    sealed=Boolean,
    abandoned=Boolean,
    shared=Boolean,
    dormant=Boolean,
    has_sent=Boolean,
    items=BigInteger,
    requests=BigInteger,
    reused=BigInteger,
    unsent=BigInteger,
    unsent_from=BigInteger,
    in_flight=BigInteger,
    timed_out=BigInteger,
    failed=BigInteger,
    broken=Boolean,
    totals=_Optional(JSONB),
    created_at=_MOMENT,
    served_at=_MOMENT,
    sealed_at=_Optional(_MOMENT),
    parked_at=_Optional(_MOMENT),
    released_at=_Optional(_MOMENT),
)

unit_chunks = _table(
    "unit_chunks",
    unit_id=BigInteger,
    stop=BigInteger,
    origins=ARRAY(BigInteger),
    keys=ARRAY(Uuid),
    editions=ARRAY(Integer),
    passing=ARRAY(LargeBinary),
)

interactions = _table(
    "interactions",
    key=Uuid,
    unit_id=BigInteger,
    position=BigInteger,
    gate_id=Integer,
    edition=Integer,
    sends=Integer,
    failures=Integer,
    kept=Boolean,
    state=Text,
    request=LargeBinary,
    reply=_Optional(LargeBinary),
    error=_Optional(Text),
    sender=_Optional(Uuid),
    sent_at=_Optional(_MOMENT),
    deadline=_Optional(_MOMENT),
    resend_at=_Optional(_MOMENT),
    answered_at=_Optional(_MOMENT),
)

publications = _table(
    "publications",
    execution_id=Uuid,
    position=BigInteger,
    arrival=BigInteger,
    size=BigInteger,
    items=BigInteger,
    pipeline_id=Integer,
    fence=Integer,
    round=Text,
    target=Text,
    key=Text,
    owner=Text,
    family=Text,
    checksum=Text,
    handle=_Optional(Text),
    content_type=_Optional(Text),
    metadata=_Optional(JSONB),
    displaced_by=_Optional(Text),
    reserved_at=_MOMENT,
)

staging_notes = _table(
    "staging_notes",
    id=BigInteger,
    worker_id=Uuid,
    execution_id=Uuid,
    pipeline_id=Integer,
    target=Text,
    note=Text,
)

chores = _table(
    "chores",
    id=BigInteger,
    pipeline_id=Integer,
    kind=Text,
    execution_id=_Optional(Uuid),
    payload=_Optional(LargeBinary),
    worker_id=_Optional(Uuid),
    due_at=_MOMENT,
    failures=Integer,
    error=_Optional(Text),
)

secrets = _table("secrets", name=Text, value=Text)

submissions = _table("submissions", identity=Uuid, digest=Uuid)

dropped_replies = _table("dropped_replies", unit_id=BigInteger, reason=Text, replies=BigInteger)

pruned_units = _table(
    "pruned_units", unit_id=BigInteger, execution_id=Uuid, finished_at=_MOMENT, gate_id=Integer
)

handoffs = _table(
    "handoffs",
    child_id=Uuid,
    identity=Uuid,
    parent_id=Uuid,
    position=BigInteger,
    origin=BigInteger,
    parent_pipeline_id=Integer,
    reopened=Integer,
    request=_Optional(Uuid),
    step=Text,
    receiver=Text,
    policy=Text,
)

checkpoints = _table("checkpoints", execution_id=Uuid, sequence=BigInteger, pipeline_id=Integer)

key_pages = _table(
    "key_pages",
    id=BigInteger,
    oldest=Uuid,
    newest=Uuid,
    pipeline_id=Integer,
    keys=Text,
    ids=ARRAY(Uuid),
)

tallies = _table(
    "tallies", server=Text, name=Text, subject=Integer, total=BigInteger, counted_at=_MOMENT
)
