"""Times a page of `GET /api/executions` for each kind of filter, on a long history."""

import asyncio
import statistics
import time

from tests.support.postgres import sql
from tpf.api import inspecting
from tpf.model.status import Status
from tpf.store.database import Database
from tpf.store.history import Filter
from tpf.store.migrate import migrate

FILL = """WITH made AS (
    INSERT INTO tpf.executions (id, identity, pipeline_id, source_key, status)
    SELECT lpad(to_hex(n), 32, '0')::uuid, gen_random_uuid(), CASE WHEN n < 200 THEN 2 ELSE 1 END,
        'in/' || n / 1000 || '/file-' || n || '.csv',
        CASE WHEN n < $1 / 10 THEN 'FAILED' ELSE 'SUCCEEDED' END
    FROM generate_series(1, $1::int) n RETURNING identity, id, pipeline_id, source_key
) INSERT INTO tpf.ledger (identity, execution_id, pipeline_id, source_key) SELECT * FROM made"""

FILTERS = {
    "none": Filter(),
    "a rare pipeline": Filter("rare"),
    "SUCCEEDED": Filter(statuses=[Status.SUCCEEDED]),
    "FAILED, all of them old": Filter(statuses=[Status.FAILED]),
    "one key": Filter(key="in/5/file-5005.csv"),
    "in/5/*": Filter(key="in/5/*"),
    "*.csv": Filter(key="*.csv"),
    "*-5005.csv": Filter(key="*-5005.csv"),
}


async def measure(url, runs):
    async with Database.open(url) as database:
        for name, wanted in FILTERS.items():
            taken = []
            for _ in range(runs):
                start = time.perf_counter()
                page = await database.query(inspecting.executions, wanted, 100)
                taken.append(time.perf_counter() - start)
            print(f"| `{name}` | {len(page.data)} | {statistics.median(taken) * 1000:.0f} ms |")


def report(rig):
    count = rig.sized(1_000_000)
    with rig.fresh() as (_, url):
        asyncio.run(migrate(url))
        sql(
            url, "INSERT INTO tpf.pipelines (name, key_shape) VALUES ('busy', '{}'), ('rare', '{}')"
        )
        sql(url, FILL, count)
        sql(url, "ANALYZE")
        print(f"\nHistory: {count:,} executions\n\n| Filter | Rows | Median |\n|---|---|---|")
        asyncio.run(measure(url, rig.runs))
