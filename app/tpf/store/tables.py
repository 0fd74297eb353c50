"""What a commit to a table asks of the engine's records, and the turn that it waits for."""

from collections.abc import Collection
from contextlib import suppress
from uuid import UUID

import asyncpg

from tpf.model.claim import LeaseLost
from tpf.store.database import UNAVAILABLE, Tx, connect

_LOCK_CLASS = 0x74706610


async def take_turn(url: str, table: str, patience: float) -> Tx:
    """Waits in line behind other processes. Closing the connection ends the turn.

    It only keeps commits from starving one another. None is safer for it, so a turn that cannot
    be had, or that outlasts `patience`, is done without.
    """
    connection = await connect(url)
    with suppress(*UNAVAILABLE, asyncpg.InterfaceError):
        limit = int(patience * 1000)
        await connection.execute(f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = {limit}")
        await connection.execute(
            "SELECT pg_advisory_xact_lock($1, hashtext($2))", _LOCK_CLASS, table
        )
    return connection


async def loaded_by(tx: Tx, pipeline_id: int, target: str, key: str) -> UUID | None:
    """The execution that last published to this key."""
    found: UUID | None = await tx.fetchval(
        """SELECT execution_id FROM tpf.publications
        WHERE key = $3 AND target = $2 AND pipeline_id = $1 AND displaced_by IS NULL""",
        pipeline_id,
        target,
        key,
    )
    return found


async def begin_commit(tx: Tx, execution_id: UUID, round_: str, note: str) -> int:
    """Takes the round's files out of any sweep's reach, and returns its arrival."""
    arrival: int | None = await tx.fetchval(
        "SELECT arrival FROM tpf.executions WHERE id = $1 AND publishing = $2 FOR SHARE",
        execution_id,
        round_,
    )
    if arrival is None:
        raise LeaseLost
    await forget_note(tx, execution_id, note)
    return arrival


async def is_litter(tx: Tx, execution_id: UUID, round_: str, note: str) -> bool:
    """Whether no commit of the round was ever begun, and it is not reserved for one."""
    return bool(
        await tx.fetchval(
            """SELECT EXISTS (SELECT FROM tpf.staging_notes WHERE execution_id = $1 AND note = $3)
            AND NOT EXISTS (SELECT FROM tpf.executions WHERE id = $1 AND publishing = $2)""",
            execution_id,
            round_,
            note,
        )
    )


async def forget_note(tx: Tx, execution_id: UUID, note: str) -> None:
    await tx.execute(
        "DELETE FROM tpf.staging_notes WHERE execution_id = $1 AND note = $2", execution_id, note
    )


async def finished(tx: Tx, rounds: Collection[tuple[UUID, str]]) -> set[str]:
    """Of these rounds, those that are ours and that nobody will try again."""
    rows = await tx.fetch(
        """SELECT r.round FROM unnest($1::uuid[], $2::text[]) r(id, round)
        CROSS JOIN LATERAL (SELECT FROM tpf.publications WHERE execution_id = r.id LIMIT 1) p
        WHERE (SELECT publishing FROM tpf.executions WHERE id = r.id) IS DISTINCT FROM r.round""",
        [execution_id for execution_id, _ in rounds],
        [round_ for _, round_ in rounds],
    )
    return {row[0] for row in rows}


async def arrived_after(tx: Tx, execution_ids: Collection[UUID], arrival: int) -> list[UUID]:
    rows = await tx.fetch(
        """SELECT e.id FROM unnest($1::uuid[]) e(id) CROSS JOIN LATERAL (
            SELECT FROM tpf.publications WHERE execution_id = e.id AND arrival > $2 LIMIT 1) p""",
        execution_ids,
        arrival,
    )
    return [row[0] for row in rows]
