"""Every kind of fault. Each returns only after it has struck, so the counts are of real hits."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import NamedTuple

import aiohttp
import psutil

from bench.chaos.fleet import send
from bench.chaos.world import LEASE_SECONDS

POINTS = {
    "admission.uncommitted": "files",
    "admission.committed": "files",
    "seal.uncommitted": "webhook",
    "seal.committed": "webhook",
    "dispatch.committed": "webhook",
    "reply.uncommitted": "webhook",
    "reply.committed": "webhook",
    "handoff.uncommitted": "fanout",
    "handoff.committed": "fanout",
    "file.writing": "files",
    "reservation.uncommitted": "files",
    "file.reserved": "files",
    "file.renamed": "files",
    "object.reserved": "s3",
    "object.put": "s3",
    "upload.reserved": "upload",
    "upload.completed": "upload",
    "table.reserved": "table",
    "table.committed": "table",
    "ending.uncommitted": "files",
}
"""The points that patches/sitecustomize.py adds, each with the input that leads there."""
PAUSES = ("file.writing", "object.reserved", "table.reserved")
_BAIT_SECONDS = 2


class Kind(NamedTuple):
    strike: Callable
    """Takes the world and a seeded `random.Random`."""
    weight: float
    heavy: bool = False
    """It takes a process away for seconds."""


async def until(world, happened, flow=None):
    bait = monotonic() + _BAIT_SECONDS
    while not (result := happened()):
        if flow and monotonic() > bait:
            await world.sender.send_bait(flow)
            bait = monotonic() + _BAIT_SECONDS
        await asyncio.sleep(0.03)
    return result


async def _serving(world, role, chance):
    """A server of that role, once it answers. One that is still starting has nothing to lose."""
    server = chance.choice([server for server in world.servers if server.role == role])
    while True:
        with suppress(aiohttp.ClientError):
            async with world.http.get(f"http://127.0.0.1:{server.port}/health/ready") as answer:
                if answer.status == 200:
                    return server
        await asyncio.sleep(0.2)


async def signal_server(role, number, whom, world, chance):
    server = await _serving(world, role, chance)
    await until(world, lambda: send(number, whom(server)))
    if number == signal.SIGSTOP:
        paused = server.everyone()
        await asyncio.sleep(LEASE_SECONDS * chance.uniform(0.3, 2))
        send(signal.SIGCONT, paused)


async def _spring(world, trap, flow):
    """Returns the id of the process that sprang it."""
    (world.traps / trap).touch()
    if flow in ("upload", "table"):
        await world.sender.send_bait(flow)
    [sprung] = await until(world, lambda: list(world.traps.glob(f"{trap} by *")), flow)
    sprung.unlink()
    return int(sprung.name.rpartition(" ")[2])


async def die_at(point, world, chance):
    await _spring(world, f"die at {point}", POINTS[point])


async def pause_at(point, world, chance):
    """Wakes the worker after others have done its work, and before its supervisor can kill it."""
    pid = await _spring(world, f"pause at {point}", POINTS[point])
    for server in world.servers:
        if worker := [each for each in server.workers() if each.pid == pid]:
            supervisor = [server.process]
            send(signal.SIGSTOP, supervisor)
            held = await world.sql(
                """SELECT e.id FROM tpf.executions e JOIN tpf.workers w ON w.id = e.worker_id
                WHERE w.pid = $1""",
                pid,
            )
            undone = "SELECT FROM tpf.executions WHERE id = ANY($1) AND finished_at IS NULL"
            patience = monotonic() + 2.5 * LEASE_SECONDS
            await asyncio.sleep(LEASE_SECONDS)
            while monotonic() < patience and await world.sql(undone, [row[0] for row in held]):
                await asyncio.sleep(0.2)
            send(signal.SIGCONT, worker)
            await asyncio.sleep(0.7)
            send(signal.SIGCONT, supervisor)


async def restart_postgres(world, chance):
    with suppress(psutil.NoSuchProcess):
        world.postgres.kill()
    try:
        await asyncio.sleep(chance.uniform(0.1, 0.5))
    finally:
        await asyncio.to_thread(world.postgres.start)


async def fill_disk(world, chance):
    await _spring(world, "fill the disk", "files")
    (world.traps / "full").touch()
    await asyncio.sleep(chance.uniform(0.05, 0.4))
    (world.traps / "full").unlink()


async def cut(service, world, chance):
    await until(world, getattr(world, service).cut)


async def misbehave(service, how, flow, world, chance):
    armed = getattr(world, service).mischief.armed
    armed.add(how)
    await until(world, lambda: how not in armed, flow)


async def send_again(world, chance):
    """The same bytes, written anew after they were admitted."""
    sent = world.sender.plan(chance.choice(["files", "webhook", "fanout", "table"]), 2)
    await world.sender.put(sent)
    while not await world.sql("SELECT FROM tpf.ledger WHERE source_key = $1", sent.key):
        await asyncio.sleep(0.3)
    await world.sender.put(sent)


async def send_slowly(world, chance):
    await world.sender.send_slowly(chance.uniform(1, 2))


async def send_doomed(flow, fate, world, chance):
    await world.sender.put(world.sender.plan(flow, 20, fate=fate))


def calm(world):
    """Undoes what a fault that was cut short may have left."""
    for trap in world.traps.iterdir():
        trap.unlink(missing_ok=True)
    for server in world.servers:
        send(signal.SIGCONT, server.everyone())


def _on_server(role, number, weight, whom=lambda server: server.everyone()):
    return Kind(partial(signal_server, role, number, whom), weight, heavy=True)


KINDS = {
    "kill a worker": _on_server("worker", signal.SIGKILL, 10, lambda server: server.workers()),
    "kill a worker and its supervisor": _on_server("worker", signal.SIGKILL, 5),
    "kill a poller": _on_server("poller", signal.SIGKILL, 8),
    "kill the API": _on_server("api", signal.SIGKILL, 5),
    "pause a worker": _on_server("worker", signal.SIGSTOP, 10),
    "pause a poller": _on_server("poller", signal.SIGSTOP, 8),
    "pause the API": _on_server("api", signal.SIGSTOP, 5),
    **{f"die at {point}": Kind(partial(die_at, point), 1, True) for point in POINTS},
    **{f"pause at {point}": Kind(partial(pause_at, point), 2, True) for point in PAUSES},
    "a step kills its process": Kind(partial(send_doomed, "poison", "WORKER_DIED"), 1, True),
    "kill and restart Postgres": Kind(restart_postgres, 5, True),
    "Postgres: cut every connection": Kind(partial(cut, "database"), 25),
    "Postgres: lose a commit's answer": Kind(partial(misbehave, "database", "lost", "files"), 50),
    "Postgres: answer late": Kind(partial(misbehave, "database", "late", "files"), 30),
    "S3: cut every connection": Kind(partial(cut, "store"), 70),
    "S3: answer 503": Kind(partial(misbehave, "store", "error", "s3"), 70),
    "S3: answer late": Kind(partial(misbehave, "store", "late", "s3"), 70),
    "S3: lose a write's answer": Kind(partial(misbehave, "store", "lost", "s3"), 60),
    "provider: answer 503": Kind(partial(misbehave, "provider", "error", "webhook"), 60),
    "provider: act, then answer 504": Kind(partial(misbehave, "provider", "lost", "webhook"), 60),
    "provider: reply late": Kind(partial(misbehave, "provider", "late", "webhook"), 70),
    "provider: reply twice": Kind(partial(misbehave, "provider", "twice", "webhook"), 70),
    "fill the target's disk": Kind(fill_disk, 50),
    "send a file again": Kind(send_again, 40),
    "stall in the middle of a file": Kind(send_slowly, 40),
    "send a file with a bad last row": Kind(partial(send_doomed, "webhook", "INVALID_DATA"), 40),
}


def schedule(names, count, chance):
    """Each kind once, as far as the count goes, and the rest by weight."""
    chosen = chance.sample(names, min(count, len(names)))
    chosen += chance.choices(names, [KINDS[name].weight for name in names], k=count - len(chosen))
    chance.shuffle(chosen)
    return chosen
