"""`tpf migrate`: brings the database to this version's schema."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from tpf.settings import Settings
from tpf.store.embedded import database_url
from tpf.store.migrate import migrate as upgrade
from tpf.store.migrate import revisions

app = typer.Typer()


@app.command()
def migrate(
    file: Annotated[
        Path | None, typer.Option(help="A pipeline file, to find its embedded state.")
    ] = None,
) -> None:
    """Create or upgrade the tables. `run` and `serve` do this too."""
    with database_url(Settings.from_environment(file)) as url:
        changed = asyncio.run(upgrade(url))
    print(f"{'Migrated to' if changed else 'Already at'} revision {revisions()[-1]}.")
