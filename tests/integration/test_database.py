"""The planner's settings, straight to Postgres and through a pooler."""

import pytest

from tpf.store.database import Database


async def may_scan(tx):
    return await tx.fetchval("SELECT current_setting('enable_seqscan')::bool")


@pytest.mark.parametrize("pooled", [False, True])
async def test_only_reports_may_scan_a_table(database_url, pooled):
    async with Database.open(database_url, size=1, pooled=pooled) as database:
        ways = (database.run, database.query, database.single, database.query)
        assert [await way(may_scan) for way in ways] == [False, True, False, True]
