"""`tpf reprocess`: runs finished inputs again, on purpose."""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tpf.cli.display import count, lines, one_line
from tpf.cli.launch import Json, Launch, launch
from tpf.cli.one_pipeline import File, with_pipeline
from tpf.model.errors import UsageError
from tpf.workers.child import cores

if TYPE_CHECKING:
    from tpf.cli.summary import Summary
    from tpf.runtime.registration import Registered
    from tpf.runtime.reprocessing import Proposal
    from tpf.store.database import Database

app = typer.Typer()

_SHOWN = 20

Keys = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY]...", help="Keys or paths. * is any text, ? one character."),
]
Since = Annotated[str | None, typer.Option(metavar="DATE", help="Admitted then or later.")]
Until = Annotated[str | None, typer.Option(metavar="DATE", help="Admitted then or earlier.")]


@app.command()
def reprocess(
    file: File,
    keys: Keys = None,
    since: Since = None,
    until: Until = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would run.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Go on if requests may be repeated.")] = False,
    queue_only: Annotated[bool, typer.Option("--queue-only", help="Start no worker.")] = False,
    as_json: Json = False,
) -> None:
    """Run finished objects again from the start, and replace their outputs.

    The work is left to a running server if there is one, and otherwise done here.
    """
    from tpf.flow.bridges import in_thread
    from tpf.runtime import reprocessing
    from tpf.runtime.key_names import spellings
    from tpf.store import leases
    from tpf.workers.rescue import is_known_dead

    if not (keys or since or until) or "" in (*(keys or ()), since, until):
        raise UsageError("Say what to reprocess: keys, globs such as '*', --since or --until.")
    wanted = [spellings(key) for key in keys] if keys else [["*"]]
    dates = _moment(since, days=0), _moment(until, days=1)

    async def queue(database: "Database", pipeline: "Registered") -> bool:
        """Returns whether a live worker has the pipeline."""
        await reprocessing.start(database, pipeline, proposal)
        workers = await database.run(leases.leases, [pipeline.id])
        return any(not (expired or is_known_dead(lease)) for lease, expired in workers)

    summary, closing = None, "This was a dry run: nothing was queued." if dry_run else ""
    with launch([file], log_level="warning") as launched:
        proposal = with_pipeline(
            launched, lambda *opened: in_thread(reprocessing.propose, *opened, wanted, *dates)
        )
        for line in _announcement(proposal, sys.maxsize if dry_run else _SHOWN):
            print(one_line(line), file=sys.stderr if as_json else sys.stdout, flush=True)
        if proposal.reruns and not dry_run:
            if proposal.reaches_outside and not yes:
                _confirm()
            if with_pipeline(launched, queue):
                closing = "Queued. The running server takes that up."
            elif queue_only:
                closing = "Queued. The next tpf run or tpf serve takes that up."
            elif proposal.reruns:
                summary = _work(launched, min(cores(), len(proposal.reruns)))
    if as_json:
        print(json.dumps(_as_json(proposal) | {"run": summary and summary.figures()}))
    elif summary is not None:
        summary.show(as_json=False)
    elif closing:
        print(closing)
    if proposal.refused:
        raise UsageError(lines(f"Refused {k}: {why}" for k, why in proposal.refused))
    raise typer.Exit(summary.exit_status() if summary else 0)


def _moment(text: str | None, days: int) -> datetime | None:
    """In local time, unless it names a zone. A bare date stands for its start plus `days`."""
    if text is None:
        return None
    try:
        if len(text) <= len("2027-01-31"):
            text = (date.fromisoformat(text) + timedelta(days)).isoformat()
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise UsageError(
            f"{text!a} is not a date such as 2027-01-31 or 2027-01-31T08:00."
        ) from None


def _announcement(proposal: "Proposal", most: int) -> Iterator[str]:
    if not proposal.reruns:
        return
    if proposal.repeats or not proposal.uncounted:
        yield f"This may repeat {count(proposal.repeats, 'outside request')}."
    if proposal.uncounted:
        yield (
            f"This may repeat an unknown number of outside requests, for "
            f"{count(proposal.uncounted, 'input')} with no history to count them from."
        )
    if proposal.reused:
        yield f"Recorded replies serve again for {count(proposal.reused, 'request')}."
    if proposal.receivers:
        yield f"Items are handed to {', '.join(proposal.receivers)} again, as new work."
    yield f"To run again: {count(len(proposal.reruns), 'input')}."
    yield from (f"  {rerun.source_key}" for rerun in proposal.reruns[:most])
    if len(proposal.reruns) > most:
        yield f"  ... and {len(proposal.reruns) - most:,} more."


def _confirm() -> None:
    if not (sys.stdin.isatty() and typer.confirm("Go on?", err=True)):
        raise UsageError("Nothing was queued. To go on, add --yes.")


def _work(launched: Launch, processes: int) -> "Summary":
    import uvloop

    from tpf.cli.one_run import run_once

    children = [launched.spawn() for _ in range(processes)]
    try:
        return uvloop.run(run_once(replace(launched, children=children), False, polling=False))
    finally:
        for child in children:
            child.close()


def _as_json(proposal: "Proposal") -> dict[str, Any]:
    return {
        "executions": [
            {"id": str(rerun.execution_id), "sourceKey": rerun.source_key}
            for rerun in proposal.reruns
        ],
        "refused": [{"key": key, "reason": reason} for key, reason in proposal.refused],
        "repeatedRequests": proposal.repeats,
        "reusedReplies": proposal.reused,
        "uncountedInputs": proposal.uncounted,
        "receivers": proposal.receivers,
    }
