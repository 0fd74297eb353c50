"""Brings the `tpf` schema to this version's revision."""

from pathlib import Path
from typing import Any

import asyncpg

import tpf.migrations
from tpf.model.errors import UsageError
from tpf.store.database import UNAVAILABLE, connect, connected, outage

_FOLDER = Path(tpf.migrations.__file__).parent
_LOCK = 0x7470665F6D6967


def revisions() -> list[str]:
    return sorted(file.name[1:5] for file in (_FOLDER / "versions").glob("r[0-9]*.py"))


async def migrate(url: str) -> bool:
    """Returns whether anything was to be done. Alembic is imported only then."""
    known = revisions()
    try:
        async with connected(url) as connection:
            async with connection.transaction():
                current = None
                if await connection.fetchval(
                    "SELECT to_regclass('tpf.alembic_version') IS NOT NULL"
                ):
                    current = await connection.fetchval(
                        "SELECT version_num FROM tpf.alembic_version"
                    )
            if current == known[-1]:
                return False
            if current is not None and current not in known:
                raise UsageError(
                    f"The database is at revision {current}, which a later tpf wrote; "
                    f"this one knows up to {known[-1]}. Upgrade tpf."
                )
            encoding = connection.get_settings().server_encoding
            if encoding not in ("UTF8", "SQL_ASCII"):
                raise UsageError(f"The database's encoding is {encoding}; tpf needs UTF8.")
    except asyncpg.InsufficientPrivilegeError as error:
        raise UsageError(f"The database user cannot use the schema tpf: {error}.") from None
    await _upgrade(url)
    return True


async def _upgrade(url: str) -> None:
    from uuid import uuid4

    from alembic import command
    from alembic.config import Config
    from sqlalchemy import Connection, NullPool
    from sqlalchemy.exc import DBAPIError
    from sqlalchemy.ext.asyncio import create_async_engine

    def upgrade(connection: Connection) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LOCK})")
        if not connection.exec_driver_sql("SELECT to_regnamespace('tpf') IS NOT NULL").scalar():
            connection.exec_driver_sql("CREATE SCHEMA tpf")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
        command.upgrade(config, "head")

    def connect_with_unique_names() -> Any:
        # Behind a pooler, numbered statement names would collide with other clients'.
        dbapi: Any = engine.dialect.dbapi
        return dbapi.connect(
            async_creator_fn=lambda: connect(url),
            prepared_statement_cache_size=0,
            prepared_statement_name_func=lambda: f"tpf_{uuid4().hex}",
        )

    engine = create_async_engine(
        "postgresql+asyncpg://", poolclass=NullPool, creator=connect_with_unique_names
    )
    try:
        async with engine.begin() as connection:
            await connection.run_sync(upgrade)
    except DBAPIError as error:
        reason = error.orig.__cause__ if error.orig else error
        if error.connection_invalidated or isinstance(reason, UNAVAILABLE):
            raise outage(url, reason or error) from None
        raise UsageError(f"The schema tpf could not be migrated: {reason}") from None
    finally:
        await engine.dispose()
