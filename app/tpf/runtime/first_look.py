"""Polls that run nothing: a baseline, and a dry run."""

import sys
import time
from contextlib import closing

from tpf.ingest.entrances import Baseline, Entrance, Rehearsal
from tpf.ingest.poll import PollReport
from tpf.model.errors import UsageError
from tpf.runtime.intake import bind_ingest
from tpf.runtime.registration import Registered
from tpf.store.admissions import Verdict
from tpf.store.database import Database

_SETTLE_ROUNDS = 4


def baseline(database: Database, pipeline: Registered) -> tuple[PollReport, int]:
    """Blocks. Also returns how many objects it marked as seen."""
    entrance = Baseline()
    return _poll(database, pipeline, entrance, sys.maxsize), entrance.marked


def rehearse(database: Database, pipeline: Registered) -> tuple[PollReport, list[str]]:
    """Blocks. Also returns the keys that a poll would admit, oldest first."""
    entrance = Rehearsal()
    report = _poll(database, pipeline, entrance, None)
    admitted = set(report.admitted)
    return report, [
        key
        for key, (verdict, execution_id) in entrance.verdicts.items()
        if execution_id in admitted and verdict is not Verdict.DUPLICATE
    ]


def _poll(
    database: Database, pipeline: Registered, entrance: Entrance, limit: int | None
) -> PollReport:
    source = pipeline.plan.input.source
    ingest = bind_ingest(database, pipeline) if source and source.provider != "stdio" else None
    if ingest is None:
        raise UsageError(f"{pipeline.plan.name} has no source that can be listed.")
    ingest.entrance = entrance
    with closing(ingest.store):
        report = ingest.poll(limit)
        for _ in range(_SETTLE_ROUNDS):
            if report.settles_in is None:
                break
            time.sleep(report.settles_in)
            report = ingest.poll(limit)
    return report
