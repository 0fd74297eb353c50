"""Drives `tpf run` from the poll to the summary."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from uuid import UUID

from tpf.cli.launch import Launch
from tpf.cli.reply_port import taking_replies
from tpf.cli.summary import Summary, summarize
from tpf.ingest.poll import PollReport
from tpf.model.errors import Outage, UsageError
from tpf.store import handoffs, pipelines, progress, recovery
from tpf.workers.node import Node, Stop
from tpf.workers.supervisor import Supervisor

_DATABASE_PATIENCE = 30
_PRUNING_SECONDS = 2


async def run_once(launched: Launch, accept_changes: bool, *, polling: bool = True) -> Summary:
    stop = Stop()
    opening = Node.open(launched.settings, launched.plans, accept_changes=accept_changes)
    async with opening as opened, taking_replies(opened) as node:
        database, ids = node.database, [pipeline.id for pipeline in node.pipelines]
        await database.run(recovery.end_outage_waits, ids)
        followed = set(await database.run(progress.live, ids, _only(node)))
        reports: dict[str, PollReport] = {}
        errors: list[str] = []
        async with node.working(launched.children, launched.spawn, stop, "warning") as supervisor:
            pollers = node.pollers() if polling else {}

            async def poll(name: str, pipeline_id: int) -> None:
                try:
                    if name in pollers and not await database.run(pipelines.is_paused, pipeline_id):
                        reports[name] = await pollers[name].poll_settled()
                        followed.update(reports[name].admitted)
                except Outage as error:
                    errors.append(str(error))

            await asyncio.gather(*(poll(p.plan.name, p.id) for p in node.pipelines))
            await _until_done(node, supervisor, stop, followed)
            interrupted = stop.asked.is_set()
        if any(step.handoffs for plan in launched.plans for step in plan.steps):
            followed.update(await database.run(handoffs.descendants, list(followed), ids))
        summary = await summarize(node, reports, followed, errors, interrupted)
        if not interrupted:
            await node.janitor().tidy(_PRUNING_SECONDS)
        return summary


def _only(node: Node) -> dict[int, UUID]:
    return {p.id: p.only for p in node.pipelines if p.only}


async def _until_done(node: Node, supervisor: Supervisor, stop: Stop, followed: set[UUID]) -> None:
    ids = [pipeline.id for pipeline in node.pipelines]
    in_order = [p.id for p in node.pipelines if p.plan.config.order == "arrival"]
    started = reached = monotonic()
    with _progress_bar(len(followed)) as show:
        while not stop.asked.is_set():
            if supervisor.unfit:
                raise UsageError(supervisor.unfit)
            try:
                if not await node.database.run(progress.has_work, ids, in_order, _only(node)):
                    return
                if show is not None:
                    show(*await node.database.run(progress.count_live, ids))
                reached = monotonic()
            except Outage:
                if monotonic() - reached > _DATABASE_PATIENCE:
                    raise
            with suppress(TimeoutError):
                wait = min(0.02 + (monotonic() - started) / 50, 0.25)
                await asyncio.wait_for(stop.asked.wait(), wait)


@contextmanager
def _progress_bar(total: int) -> Iterator[Callable[[int, int, int], None] | None]:
    if not sys.stderr.isatty() or not total:
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        executions = bar.add_task("Executions", total=total)
        replies = bar.add_task("Replies", visible=False)

        def show(live: int, requests: int, settled: int) -> None:
            bar.update(executions, completed=max(0, total - live))
            bar.update(replies, total=requests, completed=settled, visible=requests > 0)

        yield show
