"""Disposes of the work of a worker that is gone, so that only a guilty execution pays for it."""

import os
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

from tpf.flow.scope import Failure
from tpf.flow.watchboard import Watch
from tpf.model.claim import Claim
from tpf.model.errors import TpfError
from tpf.model.status import Status
from tpf.pipeline.plan import Plan
from tpf.runtime.endings import ending_of
from tpf.runtime.pipeline import SWEEP
from tpf.steps.call import timeout_error
from tpf.store import chores, claims, leases
from tpf.store.claims import Ending
from tpf.store.database import Tx
from tpf.store.leases import Lease

MOST_LOSSES = 50
"""Runs in a row that may be lost together with their supervisor before the execution fails."""


class Death(NamedTuple):
    """What a supervisor saw of its own worker's end."""

    running: Sequence[Watch]
    overdue: Watch | None
    """The step for whose timeout it was killed."""
    cause: str | None
    """How it crashed, if it was not asked to end."""
    clean: bool


@cache
def host() -> str:
    """Equal for two processes only if they see the same process ids."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {os.readlink('/proc/self/ns/pid')}"
    return f"{socket.gethostname()} {psutil.boot_time()}"


def is_known_dead(lease: Lease) -> bool:
    """On this machine there is no need to wait for a lease to run out."""
    return lease.host == host() and not any(map(_is_alive, (lease.pid, lease.supervisor_pid)))


def _is_alive(pid: int) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return psutil.pid_exists(pid)


async def bury(
    tx: Tx, lease: Lease, death: Death, plans: Mapping[int, Plan]
) -> list[tuple[Claim, Ending]]:
    """An execution that was running when its process crashed becomes a suspect, and from then on
    runs apart from other suspects. A suspect is charged for a crash only if it ran alone."""
    # Also after a clean end: the answer that gave it some requests may have been lost.
    await leases.resend_lost(tx, lease, crashed=death.cause is not None)
    held = await leases.dismiss(tx, lease) or []
    running = {watch.execution_id for watch in death.running} if death.cause else set()
    newcomer = any(claim.id in running and not claim.suspect for claim in held)
    charged: list[tuple[Claim, Ending]] = []
    for claim in held:
        if death.overdue is not None and claim.id == death.overdue.execution_id:
            timeout = plans[claim.pipeline_id].steps[death.overdue.step].config.timeout
            failure = Failure(timeout_error(timeout or 0), death.overdue.step)
        elif claim.id in running and claim.suspect and not newcomer:
            message = f"The worker process died while it ran this execution: {death.cause}."
            failure = Failure(TpfError(message, code="WORKER_DIED"))
        else:
            continue
        charged.append((claim, ending_of(plans[claim.pipeline_id], claim, failure)))
    await _dispose(tx, lease, held, charged, sweep=not death.clean)
    await leases.suspect(tx, [claim.id for claim in held if claim.id in running])
    return charged


async def rescue(tx: Tx, lease: Lease, *, if_expired: bool) -> list[tuple[Claim, Ending]] | None:
    """For a worker whose end nobody saw. That is nearly always an outage, so it costs nothing."""
    await leases.lock_gates(tx, lease)
    if (held := await leases.dismiss(tx, lease, if_expired=if_expired)) is None:
        return None
    await leases.resend_lost(tx, lease, crashed=False)
    losses = await leases.count_loss(tx, [claim.id for claim in held])
    message = f"Its worker was lost {MOST_LOSSES} times in a row. It may be using up the memory."
    charged = [
        (claim, Ending(claim.id, claim.fence, Status.FAILED, None, "WORKER_DIED", message))
        for claim in held
        if losses[claim.id] >= MOST_LOSSES
    ]
    await _dispose(tx, lease, held, charged, sweep=True)
    return charged


async def _dispose(
    tx: Tx, lease: Lease, held: list[Claim], charged: list[tuple[Claim, Ending]], *, sweep: bool
) -> None:
    if charged:
        await claims.end(tx, [ending for _, ending in charged], ())
    await claims.give_back(tx, held)
    for pipeline_id in lease.pipeline_ids if sweep else ():
        await chores.add(tx, pipeline_id, SWEEP, [(None, lease.worker_id.bytes)])
