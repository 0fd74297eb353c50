"""Patches the engine from outside, in every process that has this folder on its path.

It adds named points at which a process can be made to die or stop, a disk that can be full, and
the removal of one guard. A trap is a file in CHAOS_TRAPS; whoever renames it has sprung it.
"""

import functools
import os
import re
import signal
import sys
import uuid
from contextlib import suppress
from contextvars import ContextVar
from importlib.machinery import PathFinder

TRAPS = os.environ["CHAOS_TRAPS"]
PATCHES = {}
"""By module: what to do to it as soon as it has been imported."""
committing = ContextVar("committing")


def patches(module):
    return lambda patch: PATCHES.setdefault(module, []).append(patch)


def sprung(trap):
    with suppress(FileNotFoundError):
        os.rename(f"{TRAPS}/{trap}", f"{TRAPS}/{trap} by {os.getpid()}")
        return True
    return False


def reach(point):
    if sprung(f"die at {point}"):
        signal.raise_signal(signal.SIGKILL)
    if sprung(f"pause at {point}"):
        # Sent to the process, it would let this thread run on for a moment.
        signal.raise_signal(signal.SIGSTOP)


def around(module, path, before=None, after=None):
    @patches(module)
    def patch(owner):
        *classes, name = path.split(".")
        owner = functools.reduce(getattr, classes, owner)
        function = getattr(owner, name)

        def wrapped(*args, **kwargs):
            if before:
                reach(before)
            result = function(*args, **kwargs)
            if after:
                reach(after)
            return result

        setattr(owner, name, wrapped)


def transaction(module, name, point, matters=lambda result: True):
    """Adds two points: written and not committed, and committed with the caller not yet told."""

    @patches(f"tpf.store.{module}")
    def patch(owner):
        operation = getattr(owner, name)

        async def wrapped(*args, **kwargs):
            result = await operation(*args, **kwargs)
            if matters(result):
                reach(f"{point}.uncommitted")
                committing.get([]).append(f"{point}.committed")
            return result

        setattr(owner, name, wrapped)


@patches("tpf.store.database")
def report_commits(module):
    transact = module.Database._transact

    async def wrapped(*args):
        committing.set(points := [])
        result = await transact(*args)
        for point in points:
            reach(point)
        return result

    module.Database._transact = wrapped


transaction("admissions", "admit", "admission", lambda r: any(a.verdict.name == "NEW" for a in r))
transaction("units", "seal", "seal")
transaction("dispatch", "dispatch", "dispatch", lambda result: result.requests)
transaction("dispatch", "settle", "reply", lambda result: result.stored)
transaction("handoffs", "admit", "handoff")
transaction("publications", "reserve_free", "reservation", any)
transaction("claims", "end", "ending")
around("tpf.connectors.disk.staging", "Committer._rename", "file.reserved", "file.renamed")
around("tpf.connectors.s3_writes", "S3Writes.put", "object.reserved", "object.put")
around("tpf.connectors.s3_writes", "S3Writes.complete", "upload.reserved", "upload.completed")
around("tpf.connectors.iceberg.commits", "commit", "table.reserved", "table.committed")


@patches("tpf.connectors.disk.staging")
def write_in_halves(module):
    """Filling a real disk would need a mount, so the second half goes to a device that is full."""
    write_all = module.write_all

    def wrapped(descriptor, data):
        write_all(descriptor, data[: len(data) // 2])
        reach("file.writing")
        if sprung("fill the disk") or os.path.exists(f"{TRAPS}/full"):
            with open("/dev/full", "wb", buffering=0) as full:
                full.write(data)
        write_all(descriptor, data[len(data) // 2 :])

    module.write_all = wrapped


def without_fencing(module):
    """Any claim that ever stood passes every check of the fence."""
    execute, check = module.Connection._execute, re.compile(r"fence = (\$\d|[cnr]\.fence)")

    def wrapped(self, query, *args, **kwargs):
        return execute(self, check.sub(r"fence >= \1", query), *args, **kwargs)

    module.Connection._execute = wrapped


def without_ledger(module):
    """The ledger recognises nothing."""
    module.Identity.of = lambda *_: uuid.uuid4()


def without_staging(module):
    """An output is at its key from its first byte."""
    create = module.Stager.create

    def wrapped(self, staged):
        descriptor = create(self, staged)
        with suppress(FileExistsError):
            os.link(self.root.slash + staged.handle, self.root.slash + staged.key)
        return descriptor

    module.Stager.create = wrapped


if guard := os.environ.get("CHAOS_WITHOUT"):
    module, removal = {
        "fencing": ("asyncpg.connection", without_fencing),
        "ledger": ("tpf.ingest.identity", without_ledger),
        "staging": ("tpf.connectors.disk.staging", without_staging),
    }[guard]
    patches(module)(removal)


class PatchingFinder:
    """Patches on import, so that a process loads no more than it otherwise would."""

    @staticmethod
    def find_spec(name, path, target=None):
        if name not in PATCHES:
            return None
        spec = PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def load_and_patch(module):
            load(module)
            for patch in PATCHES[name]:
                patch(module)

        spec.loader.exec_module = load_and_patch
        return spec


sys.meta_path.insert(0, PatchingFinder)
