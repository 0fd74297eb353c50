"""Says in a few plain lines where an admitted input stands."""

from collections.abc import Callable, Iterator
from datetime import datetime

from asyncpg import Record

from tpf.model.status import LIVE, Status
from tpf.runtime.registration import Registered
from tpf.runtime.reporting import RETRY_HINT
from tpf.store import accounts
from tpf.store.accounts import BASELINE, Account, Activity
from tpf.store.database import Tx

_OUTPUTS = 10
PAUSED = "The pipeline is paused. Resume it in the dashboard or through the API."
_NO_WORKER = "No live worker has this pipeline. Start tpf serve, or use tpf run."


def when(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}"


async def story(
    tx: Tx, pipeline: Registered, account: Account, address: Callable[[str, str], str]
) -> list[str]:
    """`address` says where a key of a target is."""
    if account.status == BASELINE:
        return [
            f"tpf baseline marked it as seen on {when(account.admitted_at)}, so it has never run.",
            "To run it, use tpf reprocess.",
        ]
    id_ = account.execution_id
    lines = [f"It was admitted on {when(account.admitted_at)}, as execution {id_}."]
    if account.generation:
        lines.append(f"It was reprocessed, and is in generation {account.generation}.")
    if (row := await accounts.execution(tx, id_)) is None:
        lines.append(f"That ended {account.status}, and its history has since been pruned.")
    elif row["status"] in LIVE:
        activity = await accounts.activity(tx, pipeline.id)
        lines += _live(pipeline, row, await accounts.open_units(tx, id_), activity)
    else:
        lines += _ended(account, row)
    outputs = await accounts.outputs(tx, id_, _OUTPUTS)
    lines += [f"It published {address(output['target'], output['key'])}" for output in outputs]
    if outputs and (more := outputs[0]["total"] - len(outputs)):
        lines.append(f"... and {more:,} more.")
    if row is not None and row["status"] == Status.SUCCEEDED:
        if not outputs and row["has_published"]:
            lines.append("Its outputs have since been replaced.")
        elif not outputs and pipeline.plan.output is not None:
            lines.append("It gave no items, so nothing was written.")
        lines += [f"Still to do: {chore}" for chore in row["chores"]]
    if row is not None and row["rejected"]:
        lines.append(f"Items rejected: {row['rejected']:,}. See: tpf executions rejects {id_}")
    return lines


def _ended(account: Account, row: Record) -> Iterator[str]:
    moment, retry = when(row["finished_at"]), f"tpf executions retry {account.execution_id}"
    if row["status"] == Status.SUCCEEDED:
        yield f"It succeeded on {moment}."
    elif row["status"] == Status.FAILED:
        yield f"It failed on {moment}, at attempt {row['attempt']}."
        yield f"{row['error_code']}: {row['error_message']}"
        yield f"Send a corrected file, or mend the cause and run: {retry}"
    elif row["status"] == Status.CANCELLED:
        yield f"It was cancelled on {moment}. To go on with it, run: {retry}"
    else:
        yield f"It was superseded on {moment}: {row['error_message']}"


def _live(
    pipeline: Registered, row: Record, units: list[Record], activity: Activity
) -> Iterator[str]:
    config = pipeline.plan.config
    if row["status"] == Status.QUEUED:
        yield "It is queued."
        if config.order == "arrival":
            yield "With order: arrival, it starts when every earlier execution has ended."
        elif config.max_running is not None:
            yield f"At most {config.max_running:,} run at once (maxRunning)."
    elif row["status"] == Status.RUNNING:
        lost = "Its worker has gone silent. The next live worker takes it over."
        yield (
            f"It is running on {row['host']}, at attempt {row['attempt']}." if row["host"] else lost
        )
    elif row["status"] == Status.WAIT_RETRY:
        yield f"It is tried again on {when(row['due_at'])}, as attempt {row['attempt']}."
        yield f"{row['error_code']}: {row['error_message']}"
        if row["error_code"] == "STEP_ERROR":
            yield RETRY_HINT
    for unit in units:
        yield from _waiting(unit)
    if activity.paused:
        yield PAUSED
    if not activity.has_worker:
        yield _NO_WORKER


def _waiting(unit: Record) -> Iterator[str]:
    step = f'Step "{unit["step"]}"'
    if awaited := unit["unsent"] + unit["in_flight"]:
        until = f", the first until {when(unit['deadline'])}" if unit["deadline"] else ""
        yield f"{step} waits for {awaited:,} of {unit['requests']:,} replies{until}."
    if unit["unsent"]:
        yield f"Requests not sent yet: {unit['unsent']:,}."
    if unit["shared"]:
        yield f"{step} waits for replies to requests that another execution sends."
    if unit["in_flight"] and unit["transport"] == "interaction-api":
        yield "A person answers these, in the dashboard or at /pipeline/interactions/complete."
