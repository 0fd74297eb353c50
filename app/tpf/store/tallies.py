"""Counts that commit with what they count, so that no crash can set them off.

Each server has rows of its own, so that they add up over servers as its other counters do.
"""

from tpf.store.database import Tx
from tpf.telemetry import metrics


async def add(tx: Tx, name: str, subject: int, amount: int) -> None:
    """`subject` is a pipeline's or a gate's id. Call it under that one's lock, so none waits."""
    if amount and metrics.recorder is not None:
        await tx.execute(
            """INSERT INTO tpf.tallies AS t (server, name, subject, total) VALUES ($1, $2, $3, $4)
            ON CONFLICT (server, name, subject)
            DO UPDATE SET total = t.total + excluded.total, counted_at = now()""",
            metrics.recorder.server,
            name,
            subject,
            amount,
        )


async def enrol(tx: Tx, server: str) -> bool:
    """Returns whether this database knew the server. Forgets those that were idle for a year."""
    await tx.execute(
        """DELETE FROM tpf.tallies WHERE server IN (SELECT server FROM tpf.tallies
            GROUP BY server HAVING max(counted_at) < now() - interval '1 year')"""
    )
    return not await tx.fetchval(
        """INSERT INTO tpf.tallies (server, name, subject, total) VALUES ($1, '', 0, 0)
        ON CONFLICT DO NOTHING RETURNING true""",
        server,
    )


async def of_server(tx: Tx, server: str) -> dict[tuple[str, int], int]:
    rows = await tx.fetch("SELECT name, subject, total FROM tpf.tallies WHERE server = $1", server)
    return {(name, subject): total for name, subject, total in rows}
