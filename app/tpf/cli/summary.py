"""Says what `tpf run` did: what it found, what it wrote and what went wrong."""

import json
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from uuid import UUID

from tpf.cli.display import count, lines, one_line, plain, short_path
from tpf.connectors.protocol import Store
from tpf.ingest.poll import PollReport
from tpf.model.status import LIVE, Status
from tpf.runtime.registration import store_of
from tpf.store import progress
from tpf.store.progress import Ended
from tpf.workers.node import Node

_SHOWN = 10


@dataclass(frozen=True, slots=True)
class Summary:
    reports: Mapping[str, PollReport]
    executions: Sequence[Ended]
    outputs: Sequence[tuple[str, int]]
    """The address and number of items of the first few."""
    empty: Sequence[Ended]
    """Those that succeeded with a target, and had nothing to write."""
    errors: Sequence[str]
    notes: Sequence[str]
    unfinished: bool
    stdout_is_taken: bool

    def figures(self) -> dict[str, int]:
        statuses, reports = Counter(e.status for e in self.executions), self.reports.values()
        return {
            "listed": sum(report.listed for report in reports),
            "admitted": sum(len(report.admitted) for report in reports),
            "duplicate": sum(report.known + report.resent for report in reports),
            "succeeded": statuses[Status.SUCCEEDED],
            "failed": statuses[Status.FAILED],
            "superseded": statuses[Status.SUPERSEDED],
            "waiting": sum(statuses[status] for status in LIVE),
            "rejectedItems": sum(execution.rejected for execution in self.executions),
        }

    def exit_status(self) -> int:
        stuck = any(e.status in (Status.FAILED, Status.WAIT_RETRY) for e in self.executions)
        return 2 if self.errors else int(stuck or self.unfinished)

    def show(self, as_json: bool) -> None:
        results = sys.stderr if self.stdout_is_taken else sys.stdout
        if as_json:
            print(json.dumps(self.figures()), file=results)
        else:
            print(lines(self._done()), file=results, flush=True)
        for line in self._trouble():
            print(one_line(line), file=sys.stderr if as_json else results)
        for line in self.errors:
            print(plain(line), file=sys.stderr)

    def _done(self) -> Iterator[str]:
        for name, report in self.reports.items():
            new = f"{len(report.admitted):,} admitted" if report.admitted else "nothing new"
            line = f"{name}: {count(report.listed, 'object')} listed, {new}"
            if duplicates := report.known + report.resent:
                line += f", {duplicates:,} already admitted"
            if report.resent:
                line += f" ({report.resent:,} sent again, a duplicate)"
            yield line + "."
            for reason, number in report.filtered.most_common(_SHOWN):
                yield f"  Left out {count(number, 'object')}: {reason}."
        figures = self.figures()
        names = ("succeeded", "failed", "superseded", "waiting")
        if parts := [f"{figures[name]:,} {name}" for name in names if figures[name]]:
            yield f"Executions: {', '.join(parts)}."
        succeeded = (e for e in self.executions if e.status == Status.SUCCEEDED)
        more = sum(execution.outputs for execution in succeeded) - len(self.outputs)
        for address, items in self.outputs:
            yield f"  Wrote {address}" + (f" ({count(items, 'item')})" if items >= 0 else "")
        if more > 0 and len(self.outputs) == _SHOWN:
            yield f"  ... and {count(more, 'more output')}."
        yield from _some(
            [f"  {e.source_key} gave no items: nothing was written." for e in self.empty]
        )

    def _trouble(self) -> Iterator[str]:
        for report in self.reports.values():
            yield from _some([f"Not ready: {key}: {why}" for key, why in report.held.items()])
            yield from _some([f"Skipped: {key}: {why}" for key, why in report.skipped.items()])
        yield from _some(
            [
                f"{e.source_key}: {count(e.rejected, 'item')} rejected. "
                f"See: tpf executions rejects {e.id}"
                for e in self.executions
                if e.rejected and e.status == Status.SUCCEEDED
            ]
        )
        unfinished = [e for e in self.executions if e.status != Status.SUCCEEDED]
        for e in unfinished[:_SHOWN]:
            yield f"{e.status} {e.source_key} ({e.id})"
            yield from (f"  {line}" for line in (e.error_message or "").splitlines())
        if len(unfinished) > _SHOWN:
            yield f"  ... and {len(unfinished) - _SHOWN:,} more."
        yield from self.notes


def _some(found: Sequence[str]) -> Iterator[str]:
    yield from found[:_SHOWN]
    if len(found) > _SHOWN:
        yield f"  ... and {len(found) - _SHOWN:,} more."


async def summarize(
    node: Node,
    reports: Mapping[str, PollReport],
    followed: Collection[UUID],
    errors: Sequence[str],
    interrupted: bool,
) -> Summary:
    database, plans = node.database, {p.id: p.plan for p in node.pipelines}
    executions = await database.run(progress.outcomes, list(followed))
    succeeded = [e for e in executions if e.status == Status.SUCCEEDED]
    written = [e.id for e in succeeded if e.outputs][:_SHOWN]

    @cache
    def store(pipeline_id: int, target: str) -> Store:
        return store_of(plans[pipeline_id], plans[pipeline_id].config.publish[target])

    def address(pipeline_id: int, target: str, key: str) -> str:
        if table := plans[pipeline_id].config.publish[target].table:
            return f"the table {table}"
        return short_path(store(pipeline_id, target).address(key))

    outputs = [
        (address(pipeline_id, target, key), items)
        for pipeline_id, target, key, items in await database.run(progress.outputs, written, _SHOWN)
        if target in plans[pipeline_id].config.publish
    ]
    failures, chores, paused = await database.run(progress.trouble, list(plans))
    notes = [f"{name} is paused." for name in paused]
    notes += [f"Still to do, at the next run: {chore}" for chore in chores]
    if failures:
        notes.append(
            f"{count(failures, 'execution')} failed and unresolved. Once the cause is mended, "
            "run `tpf executions retry ID`. If a corrected file took its place, `cancel` it."
        )
    if not interrupted and any(e.status == Status.WAITING_EXTERNAL for e in executions):
        notes.append("To answer what waits for a person, start `tpf serve` and open its dashboard.")
    if interrupted or any(e.status == Status.WAIT_RETRY for e in executions):
        notes.append("Nothing is lost: the next run goes on from here.")
    targets = [target for plan in plans.values() for target in plan.config.publish.values()]
    return Summary(
        reports,
        executions,
        outputs,
        [e for e in succeeded if not e.outputs and plans[e.pipeline_id].output],
        errors,
        notes,
        interrupted or bool(chores),
        any(target.provider == "stdio" for target in targets),
    )
