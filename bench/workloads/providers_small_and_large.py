"""Many small objects, and one large one, through emulators of GCS, Azure and SFTP."""

import multiprocessing
import os
import random
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count

import asyncpg

from bench.peers import by_hand_providers
from bench.rig import reach
from bench.service import Service
from tests.support import azure, gcs, sftp
from tests.support.machine import free_port
from tests.support.places import write_pipeline_on
from tests.support.project import Project

PIPELINE = {
    "code": "def upper(content: bytes) -> bytes:\n    return content.upper()\n",
    "source": {"poll": {"enabled": False, "settle": 0}},
    "target": {"naming": {"keyTemplate": "in/{groupKey}"}, "payload": {}},
    "appName": "bench",
}


def remotes(folder):
    with gcs.gcs_server() as endpoint:
        yield gcs.Gcs(endpoint)
    (folder / "key").write_text(azure.KEY)
    with azure.azurite(folder) as endpoint:
        yield azure.Azure(endpoint, folder / "key")
    with sftp.Sftp(folder) as remote:
        yield remote


@contextmanager
def serving(rig, remote):
    """One service for all of a provider's runs, each of which has keys of its own."""
    with rig.fresh() as (root, url), closing(Project(root, url)) as project:
        write_pipeline_on(project, remote, "upper", **PIPELINE)
        roles = "worker,poller"
        process = project.start("serve", "pipeline.yaml", "--roles", roles, "--port", free_port())
        process.wait_for_log("worker.ready", count=os.cpu_count())
        yield project, {roles: process}


def compare(rig, remote, served, apart, title, contents, amount, unit):
    sent, numbers, (project, processes) = {}, count(), served

    def send(top):
        prefix = f"{top}/{unit}{next(numbers)}/"
        sent.clear()
        sent.update({f"{prefix}{number}": data for number, data in enumerate(contents)})
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(remote.put, sent, sent.values()))
        return prefix

    def verify(_):
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(lambda key: remote.get(f"out/{key}") == sent[key].upper(), sent))
        for key in sent if len(sent) == 1 else ():  # The emulators keep everything in memory.
            remote.remove(key)
            remote.remove(f"out/{key}")

    async def by_hand(*_):
        peer = getattr(by_hand_providers, remote.provider)
        return apart.submit(peer, remote.location, remote.config, send("hand")).result()

    async def tpf(*_):
        service = Service(project, await asyncpg.connect(project.database_url), processes)
        send("in")
        before, start = await service.succeeded(), time.perf_counter()
        await service.connection.execute("NOTIFY tpf, 'poll:bench'")
        await reach(before + len(sent), service.succeeded, timeout=60)
        seconds = time.perf_counter() - start
        await service.connection.close()
        return seconds

    systems = {"By hand": by_hand, "tpf": tpf}
    rig.compare(f"{remote.provider}: {title}", amount, unit, systems, lambda _: None, verify)


def report(rig):
    generator, objects, megabytes = random.Random(1), rig.sized(100), rig.sized(48)
    cases = [
        (
            f"{objects:,} of 1 KB",
            [generator.randbytes(1024) for _ in range(objects)],
            objects,
            "objects",
        ),
        (f"one of {megabytes:,} MiB", [generator.randbytes(megabytes << 20)], megabytes, "MiB"),
    ]
    # The SFTP server runs in this process, so the peer must not.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
        for remote in remotes(rig.folder):
            with serving(rig, remote) as served:
                for case in cases:
                    compare(rig, remote, served, apart, *case)
