"""Stores by SQL what executions leave beside their own rows: outputs, requests and replies."""

from contextlib import contextmanager
from uuid import UUID

from tests.support.postgres import sql

REQUESTS = 10
"""For each execution of a pipeline that awaits."""

# The triggers count a new request as unsent, whatever its state.
_PAGE = f"""WITH page AS MATERIALIZED (
    SELECT * FROM tpf.executions WHERE id > $1 AND source_key LIKE 'day-%' ORDER BY id LIMIT 50000
), sightings AS (
    INSERT INTO tpf.sightings (pipeline_id, identity, seen_at, key, fingerprint)
    SELECT pipeline_id, identity, created_at, source_key, md5(source_key) || ':1024' FROM page
), publications AS (
    INSERT INTO tpf.publications (execution_id, position, arrival, size, items, pipeline_id, fence,
        round, target, key, owner, family, checksum, handle)
    SELECT id, 0, arrival, 1024, 1, pipeline_id, 1, id || '.1', 'outbox', source_key, source_key,
        'outbox', encode(sha256(objects), 'hex'), md5(id::text)
    FROM page WHERE status = 'SUCCEEDED'
), units AS (
    INSERT INTO tpf.units (execution_id, gate_id, reopened, streaming, emits_timeouts, sealed,
        has_sent, items, requests, unsent, in_flight, totals, created_at, served_at, sealed_at)
    SELECT e.id, g.id, 0, false, false, true, true, {REQUESTS}, {REQUESTS}, -{REQUESTS},
        {REQUESTS} * (status = 'WAITING_EXTERNAL')::int, totals, created_at, created_at, created_at
    FROM page e JOIN tpf.gates g USING (pipeline_id) RETURNING *, in_flight > 0 AS waits
), requests AS MATERIALIZED (
    SELECT u.*, n, md5(u.id || '.' || n)::uuid AS key
    FROM units u, generate_series(1, {REQUESTS}) n
), chunks AS (
    INSERT INTO tpf.unit_chunks (unit_id, stop, origins, keys, editions, passing)
    SELECT id, {REQUESTS}, array_agg(n ORDER BY n), array_agg(key ORDER BY n), '{{}}', '{{}}'
    FROM requests GROUP BY id
), interactions AS (
    INSERT INTO tpf.interactions (key, unit_id, position, gate_id, sends, kept, state, request,
        reply, sent_at, deadline, answered_at)
    SELECT key, id, n, gate_id, 1, true, CASE WHEN waits THEN 'sent' ELSE 'answered' END,
        '{{"id":"H00000001","recipient":"Supplier 919","amount":"919.01","currency":"EUR"}}',
        CASE WHEN NOT waits
            THEN '{{"id":"H00000001","amount":"919.01","status":"DECLINED"}}'::bytea END,
        created_at, created_at + interval '1 day', CASE WHEN NOT waits THEN created_at END
    FROM requests
) SELECT id FROM page ORDER BY id DESC LIMIT 1"""


@contextmanager
def stocking(url):
    """Yields the pipelines' ids by name, to be given executions with `fill_history`. Nothing runs
    meanwhile. Those that the block leaves waiting get requests with no reply."""
    yield dict(sql(url, "UPDATE tpf.pipelines SET paused = true RETURNING name, id"))
    page = [[UUID(int=0)]]
    while page:
        page = sql(url, _PAGE, page[0][0])
    sql(
        url,
        """UPDATE tpf.executions e SET parked_on = u.id FROM tpf.units u
        WHERE u.execution_id = e.id AND u.in_flight > 0""",
    )
    sql(url, "UPDATE tpf.gates SET in_flight_at_most = NULL")
    sql(url, "VACUUM ANALYZE")
    sql(url, "UPDATE tpf.pipelines SET paused = false")
