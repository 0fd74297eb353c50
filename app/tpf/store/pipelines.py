"""Registers pipelines and their await steps, and keeps their polling state."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from tpf.store.database import Tx
from tpf.store.hints import hint


class Registration(NamedTuple):
    id: int
    gates: dict[str, int]
    """A gate is one await step of one pipeline, by the step's name."""
    key_shape: dict[str, Any]
    """The settings that stored keys were derived from."""


async def register(
    tx: Tx, name: str, key_shape: Mapping[str, Any], transports: Mapping[str, str]
) -> Registration:
    """Leaves a known pipeline's `key_shape` as it was."""
    row = await tx.fetchrow(
        """INSERT INTO tpf.pipelines (name, key_shape) VALUES ($1, $2)
        ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING id, key_shape""",
        name,
        json.dumps(key_shape),
    )
    assert row is not None
    gates = await tx.fetch(
        """INSERT INTO tpf.gates (pipeline_id, step, transport)
        SELECT $1, * FROM unnest($2::text[], $3::text[])
        ON CONFLICT (pipeline_id, step) DO UPDATE SET transport = excluded.transport
        RETURNING step, id""",
        row["id"],
        list(transports),
        list(transports.values()),
    )
    return Registration(row["id"], {g["step"]: g["id"] for g in gates}, json.loads(row[1]))


async def accept_key_shape(tx: Tx, pipeline_id: int, key_shape: Mapping[str, Any]) -> None:
    await tx.execute(
        "UPDATE tpf.pipelines SET key_shape = $2 WHERE id = $1", pipeline_id, json.dumps(key_shape)
    )


async def count_admitted(tx: Tx, pipeline_id: int) -> int:
    return int(
        await tx.fetchval("SELECT count(*) FROM tpf.ledger WHERE pipeline_id = $1", pipeline_id)
    )


async def count_sent(tx: Tx, pipeline_id: int, step: str) -> int:
    return int(
        await tx.fetchval(
            """SELECT count(*) FROM tpf.interactions i JOIN tpf.gates g ON g.id = i.gate_id
            WHERE g.pipeline_id = $1 AND g.step = $2 AND i.sends > 0""",
            pipeline_id,
            step,
        )
    )


async def is_paused(tx: Tx, pipeline_id: int) -> bool:
    return bool(await tx.fetchval("SELECT paused FROM tpf.pipelines WHERE id = $1", pipeline_id))


async def set_paused(tx: Tx, pipeline_id: int, paused: bool) -> None:
    """A paused pipeline is not polled, starts no execution and sends no request."""
    await tx.execute("UPDATE tpf.pipelines SET paused = $2 WHERE id = $1", pipeline_id, paused)
    await hint(tx, f"work:{pipeline_id}")


async def record_poll(tx: Tx, pipeline_id: int, arrived: bool, error: str | None) -> None:
    await tx.execute(
        """UPDATE tpf.pipelines SET poll_error = $3,
            polled_at = CASE WHEN $3::text IS NULL THEN now() ELSE polled_at END,
            arrived_at = CASE WHEN $2 THEN now() ELSE arrived_at END
        WHERE id = $1""",
        pipeline_id,
        arrived,
        error,
    )
