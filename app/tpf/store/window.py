"""Takes requests for their first send, sharing a step's window evenly between its units."""

from collections.abc import Mapping
from typing import NamedTuple
from uuid import UUID

from tpf.model.interaction import Request
from tpf.store.database import Tx
from tpf.store.units import LIVE, SENDABLE

_LAID_ASIDE = 1000
_IN_TURN = f"FROM tpf.units u WHERE u.gate_id = $1 AND {SENDABLE} ORDER BY u.served_at, u.id"

# A request that an ended execution left unanswered keeps its place only while it is being sent.
_IN_FLIGHT = f"""SELECT (every, CASE WHEN live = every THEN live ELSE live + (
        SELECT count(*) FROM tpf.interactions i WHERE gate_id = $1 AND state = 'sent'
            AND sender IS NOT NULL AND NOT (SELECT status {LIVE} FROM tpf.executions
                WHERE id = (SELECT execution_id FROM tpf.units WHERE id = i.unit_id))) END)
    FROM (SELECT coalesce(sum(in_flight), 0)::bigint AS every,
            coalesce(sum(in_flight) FILTER (WHERE (
                SELECT status {LIVE} FROM tpf.executions WHERE id = w.execution_id
            )), 0)::bigint AS live
        FROM tpf.units w WHERE w.gate_id = $1 AND w.in_flight > 0) counted"""


class Window(NamedTuple):
    gate_id: int
    size: int | None
    in_flight_at_most: int | None
    """The last count, plus what was sent since. While it leaves room, nothing need be counted."""


async def send_first(
    tx: Tx, window: Window, sender: UUID, timeout: float, most: int
) -> tuple[list[Request], bool]:
    """Serves the units that were served longest ago. Also returns whether to look again at once.

    The caller has the gate's turn to send.
    """
    gate_id, size, bound = window
    counts = size is not None and (bound is None or bound + most > size)
    found = await tx.fetch(
        f"""SELECT u.id, u.unsent, u.unsent_from, e.id AS execution_id, e.source_key,
            e.status {LIVE} AS live, CASE WHEN $3 THEN ({_IN_FLIGHT}) END AS in_flight
        FROM (SELECT * {_IN_TURN} LIMIT $2) u CROSS JOIN LATERAL (
            SELECT id, source_key, status FROM tpf.executions WHERE id = u.execution_id OFFSET 0) e
        ORDER BY u.served_at, u.id""",
        gate_id,
        most,
        counts,
    )
    room, requests = most, []
    if found and size is not None and counts:
        bound, in_flight = found[0]["in_flight"]
        room = max(0, min(room, size - in_flight))
    live = [unit for unit in found if unit["live"]]
    if units := {unit["id"]: unit for unit in live[:room]}:
        shares = _shares({id_: unit["unsent"] for id_, unit in units.items()}, room)
        bound = None if bound is None else bound + sum(shares.values())
        rows = await tx.fetch(
            """WITH gate AS (
                UPDATE tpf.gates SET in_flight_at_most = $7
                WHERE id = $6 AND in_flight_at_most IS DISTINCT FROM $7
            ) UPDATE tpf.interactions SET state = 'sent', sender = $4, sends = sends + 1,
                sent_at = coalesce(sent_at, now()),
                deadline = statement_timestamp() + make_interval(secs => $5)
            WHERE ctid = ANY(ARRAY(
                SELECT picked.ctid
                FROM unnest($1::bigint[], $2::bigint[], $3::bigint[]) s(unit_id, share, first)
                CROSS JOIN LATERAL (SELECT ctid FROM tpf.interactions
                    WHERE unit_id = s.unit_id AND state = 'unsent' AND position >= s.first
                    ORDER BY position LIMIT s.share) picked)) AND state || '' = 'unsent'
            RETURNING position, unit_id, key, request, date_part('epoch', deadline), sends,
                failures""",
            list(shares),
            list(shares.values()),
            [units[id_]["unsent_from"] for id_ in shares],
            sender,
            timeout,
            gate_id,
            bound if bound is not None and bound + most <= (size or 0) else None,
        )
        owners = {id_: (unit["execution_id"], unit["source_key"]) for id_, unit in units.items()}
        requests = [
            Request(key, *owners[unit_id], request, deadline, sends, failures)
            for _, unit_id, key, request, deadline, sends, failures in sorted(map(tuple, rows))
        ]
    return requests, len(live) < len(found) and await _lay_aside(tx, gate_id)


def _shares(unsent: Mapping[int, int], room: int) -> dict[int, int]:
    shares = {}
    for served, unit_id in enumerate(sorted(unsent, key=unsent.__getitem__)):
        shares[unit_id] = min(unsent[unit_id], room // (len(unsent) - served))
        room -= shares[unit_id]
    return shares


async def _lay_aside(tx: Tx, gate_id: int) -> bool:
    """Takes ended executions' units out of the turn, or every look would step over them.

    A trigger puts them back when the execution is reopened, which the share lock holds off.
    """
    rows = await tx.fetch(
        f"""UPDATE tpf.units SET dormant = true WHERE id = ANY(ARRAY(
            SELECT id FROM tpf.units n WHERE id = ANY(ARRAY(SELECT u.id {_IN_TURN} LIMIT $2))
                AND EXISTS (SELECT FROM tpf.executions
                    WHERE id = n.execution_id AND NOT status || '' {LIVE} FOR SHARE SKIP LOCKED)
            FOR UPDATE SKIP LOCKED))
        RETURNING id""",
        gate_id,
        _LAID_ASIDE,
    )
    return bool(rows)
