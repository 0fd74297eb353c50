"""Connections and transactions."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar
from urllib.parse import urlsplit

import asyncpg

from tpf.model.backoff import backoff
from tpf.model.errors import Outage, UsageError

P = ParamSpec("P")
T = TypeVar("T")
Tx: TypeAlias = "asyncpg.Connection[asyncpg.Record]"
Operation: TypeAlias = Callable[Concatenate[Tx, P], Awaitable[T]]

UNAVAILABLE = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    asyncpg.InvalidTransactionStateError,
    asyncpg.PostgresSystemError,
    asyncpg.ObjectNotInPrerequisiteStateError,
)
_LOST = (*UNAVAILABLE, asyncpg.InterfaceError, asyncpg.InternalClientError)

# Queue tables swing between empty and huge faster than statistics follow, so the engine's
# statements are held to index lookups and planned for today's sizes.
_LOOKUPS = ("enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin")
_HELD = dict.fromkeys(_LOOKUPS, "off") | {"random_page_cost": "1.1"}
_ALWAYS = {"jit": "off", "plan_cache_mode": "force_custom_plan"}

# asyncpg looks up each array type in the catalog, once per connection. This makes it one look.
_ARRAY_TYPES = """SELECT $1::uuid[], $2::int[], $3::bigint[], $4::bytea[], $5::bool[],
    $6::float8[], $7::jsonb[]"""
_FEW_ROWS = 4


def _set(scope: str, settings: Mapping[str, object]) -> str:
    return "".join(f"SET {scope} {name} = {value};" for name, value in settings.items())


def once_matched(batch_column: str, condition: str) -> str:
    """`condition` on a table's row, checked only after a batch's row has found it by key.

    Left bare, a condition that the planner takes to be rare makes it scan the whole table and
    compare every row with the whole batch.
    """
    return f"({batch_column} IS NULL OR {condition})"


async def insert_rows(
    tx: Tx, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]]
) -> None:
    """COPY is the cheapest way to add many rows, but costs a round trip more than INSERT."""
    if len(rows) > _FEW_ROWS:
        await tx.copy_records_to_table(table, schema_name="tpf", columns=columns, records=rows)
    elif rows:
        places = ", ".join(f"${n}" for n in range(1, len(columns) + 1))
        query = f"INSERT INTO tpf.{table} ({', '.join(columns)}) VALUES ({places})"
        await tx.executemany(query, rows)


def outage(url: str, error: BaseException) -> Outage:
    """Names the server, and never its password."""
    place = urlsplit(url).netloc.rpartition("@")[2] or "its socket"
    reason = str(error).partition("\n")[0] or type(error).__name__
    return Outage(f"Postgres at {place} is not available: {reason}. See TPF_DATABASE_URL.")


async def connect(url: str) -> Tx:
    """One connection that prepares no named statement."""
    try:
        return await asyncpg.connect(url, timeout=10, statement_cache_size=0)
    except UNAVAILABLE as error:
        raise outage(url, error) from None
    except ValueError:
        raise UsageError("TPF_DATABASE_URL is not a valid postgresql:// URL.") from None


@asynccontextmanager
async def connected(url: str) -> AsyncIterator[Tx]:
    """`connect`, for a block in which its loss is an `Outage` too."""
    connection = await connect(url)
    try:
        yield connection
    except _LOST as error:
        raise outage(url, error) from None
    finally:
        connection.terminate()


async def is_pooled(connection: Tx) -> bool:
    """A pooler makes up the process id that it announces."""
    async with connection.transaction():
        backend = await connection.fetchval("SELECT pg_backend_pid()")
    return bool(backend != connection.get_server_pid())


class Database:
    """Runs operations: functions of `tpf.store` whose first parameter is a transaction."""

    def __init__(self, url: str, pool: "asyncpg.Pool[Any]", pooled: bool, patience: float) -> None:
        self.url = url
        self.pooled = pooled
        self.loop = asyncio.get_running_loop()
        self._pool = pool
        # The timeout frees the locks of a process that was paused in mid-transaction.
        idle = {"idle_in_transaction_session_timeout": int(patience * 1000)}
        free = dict.fromkeys(_HELD, "DEFAULT")
        # Through a pooler in transaction mode, no setting may outlast its transaction.
        self._begin = "BEGIN ISOLATION LEVEL READ COMMITTED;"
        self._begin += _set("LOCAL", idle | _HELD | _ALWAYS if pooled else idle)
        self._begin_free = "BEGIN;" + _set("LOCAL", _ALWAYS if pooled else free)

    @classmethod
    @asynccontextmanager
    async def open(
        cls, url: str, *, size: int = 4, patience: float = 30, pooled: bool | None = None
    ) -> AsyncIterator["Database"]:
        """`patience` is how long a transaction of ours may stand idle."""
        if pooled is None:
            async with connected(url) as probe:
                pooled = await is_pooled(probe)

        async def keep_as_it_is(_: Tx) -> None:
            pass

        async def prepare(connection: Tx) -> None:
            if not pooled:
                isolation = {"default_transaction_isolation": "'read committed'"}
                await connection.execute(_set("SESSION", _HELD | _ALWAYS | isolation))
            async with connection.transaction():
                await connection.execute("SET LOCAL jit = off")
                await connection.execute(_ARRAY_TYPES, *[None] * 7)

        pool = await asyncpg.create_pool(
            url,
            min_size=0,
            max_size=size,
            timeout=10,
            command_timeout=120,
            max_inactive_connection_lifetime=0,
            init=prepare,
            reset=keep_as_it_is,
            statement_cache_size=0 if pooled else 200,
        )
        try:
            yield cls(url, pool, pooled, patience)
        finally:
            pool.terminate()

    async def warm(self, connections: int) -> None:
        """Opens connections ahead of the first work, which would otherwise wait for them."""

        async def stay(tx: Tx) -> None:
            await tx.execute("SELECT FROM tpf.executions, tpf.publications LIMIT 0")

        await asyncio.gather(*(self.run(stay) for _ in range(connections)), return_exceptions=True)

    async def run(self, operation: Operation[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """One transaction. After an `Outage` it may or may not have committed."""
        return await self._transact(self._begin, lambda tx: operation(tx, *args, **kwargs))

    async def single(self, operation: Operation[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """`run` for an operation of one statement, which spares two round trips. Not for one that
        takes work: it can commit long after its connection was lost."""
        begin = self._begin if self.pooled else None
        return await self._transact(begin, lambda tx: operation(tx, *args, **kwargs))

    async def query(self, operation: Operation[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Like `run`, with the planner left free: for reports and searches."""
        return await self._transact(self._begin_free, lambda tx: operation(tx, *args, **kwargs))

    async def insist(self, operation: Operation[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Waits out any outage. The operation must be safe to repeat."""
        failures = 0
        while True:
            try:
                return await self.run(operation, *args, **kwargs)
            except Outage:
                await asyncio.sleep(backoff(0.05, failures, 1))
                failures += 1

    def call(self, operation: Operation[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """`run`, from another thread."""
        return self.start(self.run(operation, *args, **kwargs)).result()

    def start(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        """Starts a coroutine on this database's loop, from another thread."""
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    async def _transact(self, begin: str | None, work: Callable[[Tx], Awaitable[T]]) -> T:
        while True:
            try:
                async with self._pool.acquire() as connection:
                    tx: Any = connection
                    if begin is None:
                        return await work(tx)
                    try:
                        await tx.execute(begin)
                        result = await work(tx)
                        await tx.execute("COMMIT")
                    except Exception:
                        with suppress(asyncpg.InterfaceError, *UNAVAILABLE):  # It may be gone.
                            await tx.execute("ROLLBACK")
                        raise
                    return result
            except asyncpg.DeadlockDetectedError:
                continue
            except _LOST as error:
                if isinstance(error, ValueError):  # a bad argument, not a lost connection
                    raise
                raise outage(self.url, error) from None
