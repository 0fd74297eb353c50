"""What the testing kit asks of Postgres: whole pictures of small databases."""

from collections.abc import Mapping, Sequence
from uuid import UUID

import asyncpg

from tpf.model.errors import UsageError
from tpf.store.database import Tx, connect
from tpf.store.units import LIVE, SENDABLE, lock_gate


async def create_database(server_url: str, name: str, template: str) -> None:
    try:
        await _on_server(server_url, f"CREATE DATABASE {name} TEMPLATE {template}")
    except asyncpg.InsufficientPrivilegeError:
        raise UsageError(
            "Tests make databases of their own. Give the user in TPF_DATABASE_URL the right "
            "CREATEDB, or unset that variable to use the embedded Postgres."
        ) from None


async def drop_database(server_url: str, name: str) -> None:
    await _on_server(server_url, f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


async def _on_server(url: str, statement: str) -> None:
    connection = await connect(url)
    try:
        await connection.execute(statement)
    finally:
        await connection.close()


async def executions(tx: Tx, pipeline_ids: Sequence[int]) -> list[asyncpg.Record]:
    return await tx.fetch(
        """SELECT id, pipeline_id, source_key, status, attempt, fence, error_code, error_message,
            error_step,
            ARRAY(SELECT key FROM tpf.publications WHERE execution_id = e.id
                ORDER BY round, position) AS outputs,
            ARRAY(SELECT (kind, step, origin, payload, reason) FROM tpf.items
                WHERE execution_id = e.id ORDER BY step, position) AS items
        FROM tpf.executions e WHERE pipeline_id = ANY($1) ORDER BY arrival""",
        pipeline_ids,
    )


async def published(tx: Tx, pipeline_id: int, target: str) -> list[str]:
    rows = await tx.fetch(
        """SELECT key FROM tpf.publications
        WHERE pipeline_id = $1 AND target = $2 AND displaced_by IS NULL ORDER BY key""",
        pipeline_id,
        target,
    )
    return [row[0] for row in rows]


async def pending(tx: Tx, gate_ids: Sequence[int]) -> list[asyncpg.Record]:
    return await tx.fetch(
        f"""SELECT i.key, i.gate_id, i.request, e.id, e.source_key
        FROM tpf.interactions i JOIN tpf.units u ON u.id = i.unit_id
        JOIN tpf.executions e ON e.id = u.execution_id
        WHERE i.gate_id = ANY($1) AND i.state = 'sent' AND e.status {LIVE}
        ORDER BY e.arrival, u.id, i.position""",
        gate_ids,
    )


async def can_send(tx: Tx, windows: Mapping[int, int | None]) -> bool:
    """Whether one of these gates has a request to send, and room for it."""
    return bool(
        await tx.fetchval(
            f"""SELECT EXISTS (SELECT FROM unnest($1::int[], $2::bigint[]) w(gate_id, size)
                JOIN tpf.units u USING (gate_id) JOIN tpf.executions e ON e.id = u.execution_id
                JOIN tpf.pipelines p ON p.id = e.pipeline_id
                WHERE {SENDABLE} AND e.status {LIVE} AND NOT p.paused AND coalesce(w.size >
                        (SELECT sum(in_flight) FROM tpf.units WHERE gate_id = w.gate_id), true))""",
            list(windows),
            list(windows.values()),
        )
    )


async def end_deadline(tx: Tx, gate_id: int, key: UUID) -> None:
    await lock_gate(tx, gate_id)
    await tx.execute(
        "UPDATE tpf.interactions SET deadline = now() WHERE key = $1 AND state = 'sent'", key
    )
