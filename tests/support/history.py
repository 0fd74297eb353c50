"""Fills a database with a long history by SQL, far more quickly than running it."""

from tests.support.postgres import sql

# Every 97th fails, the newest 0.2% are queued, and the key has the day's number in it.
_EXECUTIONS = """INSERT INTO tpf.executions (id, identity, pipeline_id, created_at, started_at,
        finished_at, status, source_key, objects, totals, error_code, error_message, error_step)
    SELECT (lpad(to_hex((date_part('epoch', at) * 1000)::bigint), 12, '0') || '7000'
            || left(md5(n::text), 16))::uuid,
        md5(n::text)::uuid, pipeline, at,
        CASE WHEN status <> 'QUEUED' THEN at + interval '20 ms' END,
        CASE WHEN status <> 'QUEUED' THEN at + interval '90 ms' END, status, key,
        convert_to(json_build_array(json_build_array(key, 1024, 0, md5(key), null))::text, 'UTF8'),
        '[["", 0, 1, 0, 0.0], ["Parse", 1, 40, 0, 0.004]]',
        CASE WHEN status = 'FAILED' THEN 'STEP_ERROR' END,
        CASE WHEN status = 'FAILED' THEN 'Step "Parse": the file has no header.' END,
        CASE WHEN status = 'FAILED' THEN 'Parse' END
    FROM generate_series($1::int, $2::int) n, LATERAL (SELECT
        $4::timestamptz - make_interval(secs => $5::float8 * ($3::int - n) / $3) AS at,
        ($6::int[])[CASE WHEN n % 10 = 0 THEN cardinality($6) ELSE 1 END] AS pipeline,
        CASE WHEN n > $3 * 0.998 THEN 'QUEUED' WHEN n % 97 = 0 THEN 'FAILED' ELSE 'SUCCEEDED' END
            AS status,
        'day-' || lpad((n * 30::bigint / ($3 + 1))::text, 2, '0') || '/orders-'
            || lpad(n::text, 7, '0') || '.csv' AS key
        OFFSET 0) made
    RETURNING identity, id, created_at, pipeline_id, source_key"""


def fill_history(url, pipeline_ids, count, seconds):
    """`count` executions, evenly over the last `seconds`. The last pipeline has every tenth."""
    [[end]] = sql(url, "SELECT now() - interval '1 s'")
    for first in range(1, count + 1, 100_000):
        sql(
            url,
            f"""WITH made AS ({_EXECUTIONS}) INSERT INTO tpf.ledger
                (identity, execution_id, admitted_at, pipeline_id, source_key)
            SELECT * FROM made""",
            *(first, min(first + 99_999, count), count, end, seconds, pipeline_ids),
        )
    sql(url, "VACUUM ANALYZE tpf.executions, tpf.ledger, tpf.key_pages")
