"""Opens the database for commands that load no pipeline."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from tpf.model.errors import UsageError
from tpf.settings import Settings

if TYPE_CHECKING:
    from tpf.store.database import Database

T = TypeVar("T")

StateOf = Annotated[
    Path | None,
    typer.Option(
        "--file", metavar="PIPELINE", exists=True, help="A pipeline file, to find its state."
    ),
]


def with_database(settings: Settings, work: Callable[["Database"], Awaitable[T]]) -> T:
    from tpf.store.database import Database
    from tpf.store.embedded import database_url
    from tpf.store.migrate import migrate

    async def run(url: str) -> T:
        await migrate(url)
        async with Database.open(url, size=1) as database:
            return await work(database)

    with database_url(settings) as url:
        return asyncio.run(run(url))


def has_history(settings: Settings) -> bool:
    """Looking at history must not make a state folder, which later runs would adopt."""
    return settings.database_url is not None or settings.state_dir.is_dir()


def whereabouts(settings: Settings) -> str:
    if settings.database_url is not None:
        return "Looked in the database of TPF_DATABASE_URL."
    return f"Looked in {settings.state_dir}. For another pipeline's state, pass --file PIPELINE."


def with_history(file: Path | None, work: Callable[["Database"], Awaitable[T]]) -> T:
    if not has_history(settings := Settings.from_environment(file)):
        raise UsageError(f"Nothing has run yet. {whereabouts(settings)}")
    return with_database(settings, work)
