"""`tpf run --dry-run`: lists what a run would admit."""

import asyncio
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from tpf.cli.display import count, one_line
from tpf.cli.launch import Launch, launch
from tpf.flow.bridges import in_thread
from tpf.ingest.poll import PollReport
from tpf.runtime.first_look import rehearse
from tpf.runtime.registration import Registered, key_shape, register
from tpf.store import pipelines, progress
from tpf.store.database import Database
from tpf.store.migrate import migrate


def dry_run(files: Sequence[Path], as_json: bool, accept_changes: bool) -> None:
    with launch(files, log_level="warning") as launched:
        found, paused, unfinished = asyncio.run(_look(launched, accept_changes))
    if as_json:
        figures = {
            "listed": sum(report.listed for report, _ in found.values()),
            "duplicate": sum(report.known + report.resent for report, _ in found.values()),
            "unfinished": unfinished,
            "wouldAdmit": {name: keys for name, (_, keys) in found.items()},
            "notReady": {name: report.held for name, (report, _) in found.items()},
        }
        print(json.dumps(figures))
        return
    for name, (report, keys) in found.items():
        head = f"{name}: {count(report.listed, 'object')} listed, {len(keys):,} would be admitted."
        for line in (head, *(f"  Would admit {key}" for key in keys), *left_aside(report)):
            print(one_line(line))
    for name in paused:
        print(one_line(f"{name} is paused, and would not be polled."))
    if unfinished:
        print(f"A run would also go on with {count(unfinished, 'unfinished execution')}.")
    print("This was a dry run: nothing was admitted.")


def left_aside(report: PollReport) -> Iterator[str]:
    for reason, number in report.filtered.most_common():
        yield f"  Left out {count(number, 'object')}: {reason}."
    yield from (f"  Not ready: {key}: {why}" for key, why in report.held.items())
    yield from (f"  Skipped: {key}: {why}" for key, why in report.skipped.items())


async def _look(
    launched: Launch, accept_changes: bool
) -> tuple[dict[str, tuple[PollReport, list[str]]], list[str], int]:
    url, found, paused, ids = launched.settings.database_url or "", {}, [], []
    await migrate(url)
    async with Database.open(url) as database:
        for plan in launched.plans:
            if accept_changes:  # Looks as if the edit were accepted, and leaves that to a real run.
                known = await database.run(pipelines.register, plan.name, key_shape(plan), {})
                pipeline = Registered(plan, known.id, {})
            else:
                pipeline = await register(database, plan)
            ids.append(pipeline.id)
            if await database.run(pipelines.is_paused, pipeline.id):
                paused.append(plan.name)
            elif plan.input.source is not None:
                found[plan.name] = await in_thread(rehearse, database, pipeline)
        return found, paused, len(await database.run(progress.live, ids))
