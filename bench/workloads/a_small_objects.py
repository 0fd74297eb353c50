"""Workload A: many files of 1 KB are admitted, upper-cased and published durably."""

from bench import small_files
from bench.peers import pgq_small_objects
from bench.service import serving


def report(rig):
    count = rig.sized(10_000)

    async def tpf(root, url):
        async with serving("small_objects", root, url) as service:
            return await service.time_batch(count)

    systems = {"PgQueuer": pgq_small_objects.run, "tpf": tpf}
    rig.compare(
        f"A. Small objects: {count:,} files",
        count,
        "files",
        systems,
        lambda root: small_files.prepare(root, count),
        lambda root: small_files.verify(root, count),
    )
