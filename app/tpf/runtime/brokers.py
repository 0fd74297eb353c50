"""Tells a broker's consumer what to do with each message, from what completion made of it."""

import asyncio
from collections.abc import Collection, Sequence

from tpf.model.errors import Outage
from tpf.runtime.completion import Completions, Verdict
from tpf.store.completions import find
from tpf.store.database import Database
from tpf.telemetry import logs
from tpf.transports.mailbox import Fate


async def settle(
    database: Database, completions: Completions, gates: Collection[int], messages: Sequence[bytes]
) -> list[Fate]:
    """`gates` are those of the pipeline. All messages go at once, to share transactions."""
    answers = await asyncio.gather(
        *map(completions.complete_message, messages), return_exceptions=True
    )
    fates = [Fate.SETTLED] * len(messages)
    unstored = {}
    for n, answer in enumerate(answers):
        if isinstance(answer, Outage):
            raise answer
        if isinstance(answer, BaseException):
            logs.error("reply.failed", exc_info=answer)
            fates[n] = Fate.AGAIN
        elif keys := [r.key for r in answer if r.key and r.verdict is Verdict.UNAVAILABLE]:
            unstored[n] = keys
    if unstored:
        asked = await database.run(find, [key for keys in unstored.values() for key in keys])
        foreign = {key for key, each in asked.items() if each.gate_id not in gates}
        for n, keys in unstored.items():
            fates[n] = Fate.FOREIGN if foreign.issuperset(keys) else Fate.AGAIN
    return fates
