"""Opens one pipeline file and its state, for commands that need no worker."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from tpf.cli.launch import Launch

if TYPE_CHECKING:
    from tpf.runtime.registration import Registered
    from tpf.store.database import Database

T = TypeVar("T")

File = Annotated[Path, typer.Argument(metavar="FILE", help="The pipeline file.")]


def with_pipeline(launched: Launch, work: Callable[["Database", "Registered"], Awaitable[T]]) -> T:
    from tpf.workers.node import Node

    async def run() -> T:
        async with Node.open(launched.settings, launched.plans) as node:
            return await work(node.database, node.pipelines[0])

    return asyncio.run(run())
