"""Runs the halves of a stream side by side. An error comes out as itself, not in a group."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from tpf.api.service import Service

Half = Coroutine[Any, Any, Any]


async def together(*halves: Half) -> None:
    """Until all have ended, or one fails."""
    await _run(halves, asyncio.FIRST_EXCEPTION)


async def first_of(*halves: Half) -> None:
    """Until one ends."""
    await _run(halves, asyncio.FIRST_COMPLETED)


async def until_draining(service: Service) -> None:
    while not service.draining:
        await asyncio.sleep(0.25)


async def _run(halves: tuple[Half, ...], until: str) -> None:
    tasks = list(map(asyncio.create_task, halves))
    try:
        done, _ = await asyncio.wait(tasks, return_when=until)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
