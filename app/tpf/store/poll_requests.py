"""Requests for a poll. They are stored, since a hint passes neither a pooler nor an outage."""

from tpf.store.database import Tx
from tpf.store.hints import hint


async def ask(tx: Tx, pipeline_id: int, name: str) -> None:
    """One that is made while the pipeline is paused waits until it is resumed."""
    await tx.execute("UPDATE tpf.pipelines SET poll_asked = true WHERE id = $1", pipeline_id)
    await hint(tx, f"poll:{name}")


async def take(tx: Tx, pipeline_id: int) -> tuple[bool, bool]:
    """Whether the pipeline is paused, and whether a request was waiting, which is now ours."""
    found: tuple[bool, bool] = await tx.fetchval(
        """WITH taken AS (UPDATE tpf.pipelines SET poll_asked = false
            WHERE id = $1 AND poll_asked AND NOT paused RETURNING id)
        SELECT (paused, EXISTS (SELECT FROM taken)) FROM tpf.pipelines WHERE id = $1""",
        pipeline_id,
    )
    return found
