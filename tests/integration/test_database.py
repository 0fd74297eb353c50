"""The planner's settings, and a connection that is lost at start-up."""

import asyncpg
import pytest

from tpf.model.errors import Outage
from tpf.store.database import Database
from tpf.store.migrate import migrate


async def may_scan(tx):
    return await tx.fetchval("SELECT current_setting('enable_seqscan')::bool")


@pytest.mark.parametrize("pooled", [False, True])
async def test_only_reports_may_scan_a_table(database_url, pooled):
    async with Database.open(database_url, size=1, pooled=pooled) as database:
        ways = (database.run, database.query, database.single, database.query)
        assert [await way(may_scan) for way in ways] == [False, True, False, True]


async def open_and_close(url):
    async with Database.open(url):
        pass


@pytest.mark.parametrize("start", [migrate, open_and_close])
async def test_a_connection_lost_at_start_up_is_an_outage(database_url, monkeypatch, start):
    async def cut(connection, *_):
        await connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")

    monkeypatch.setattr(asyncpg.Connection, "fetchval", cut)
    with pytest.raises(Outage, match="is not available"):
        await start(database_url)
