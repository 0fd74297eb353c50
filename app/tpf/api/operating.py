"""Retries and cancels executions, by id or by filter, for the API and the command line alike."""

import asyncio
from collections import Counter
from time import monotonic
from typing import Literal
from uuid import UUID

from tpf.api import inspecting, views
from tpf.model.errors import UsageError
from tpf.model.status import LIVE, Status
from tpf.publish.target import INTERIM
from tpf.store import file_rounds, history, recovery
from tpf.store.database import Database
from tpf.store.history import Filter
from tpf.telemetry import metrics

Action = Literal["retry", "cancel"]

_BATCH = 1000
_ROUND_SECONDS = 10
# What a person cancelled is run again only if the filter names that status.
_UNLESS_NAMED = {"retry": (Status.FAILED, Status.WAIT_RETRY), "cancel": (*LIVE, Status.FAILED)}


class Unchanged(UsageError):
    code = "CONFLICT"


async def by_id(database: Database, action: Action, execution_id: UUID) -> views.Execution:
    changed = await _apply(database, action, [execution_id])
    row = await database.query(inspecting.row_of, execution_id)
    found = views.Execution.model_validate(dict(row))
    if not changed:
        state = f"Execution {execution_id} is {found.status}"
        if action == "retry":
            again = " To run its input again, use tpf reprocess." * (found.status not in LIVE)
            raise Unchanged(f"{state}, so there is nothing to retry.{again}")
        publishing = " and has begun to publish" * (found.status in _UNLESS_NAMED["cancel"])
        raise Unchanged(f"{state}{publishing}, so it cannot be cancelled.")
    _count(action, Counter([found.pipeline]))
    return found


async def by_filter(database: Database, action: Action, wanted: Filter) -> views.Changed:
    if not any(wanted):
        raise UsageError(f"Say what to {action}: an id, or a status, pipeline or key.")
    wanted = wanted._replace(statuses=wanted.statuses or _UNLESS_NAMED[action])
    found: list[tuple[UUID, str]] = []
    before = None
    while rows := await database.query(history.page, wanted, _BATCH, before):
        found += [(row["id"], row["pipeline"]) for row in rows]
        before = (rows[-1]["id"], rows[-1]["arrival"])
    if action == "retry":
        found.reverse()  # They run in their order of arrival.
    total = 0
    for start in range(0, len(found), _BATCH):
        pipelines = dict(found[start : start + _BATCH])
        changed = await _apply(database, action, list(pipelines))
        _count(action, Counter(pipelines[id_] for id_ in changed))
        total += len(changed)
    return views.Changed(count=total)


async def _apply(database: Database, action: Action, ids: list[UUID]) -> list[UUID]:
    if action == "retry":
        return await database.run(recovery.retry, ids)
    cancelled, deadline = await database.run(recovery.cancel, ids), monotonic() + _ROUND_SECONDS
    # A file service publishes in rounds, and can be stopped between any two.
    while monotonic() < deadline and (
        ids := await database.run(file_rounds.in_steps, ids, INTERIM)
    ):
        await asyncio.sleep(0.005)
        cancelled += await database.run(recovery.cancel, ids)
    return cancelled


def _count(action: Action, changed: Counter[str]) -> None:
    if action == "cancel":
        for pipeline, count in changed.items():
            metrics.count("executions_ended", count, pipeline=pipeline, status="CANCELLED")
