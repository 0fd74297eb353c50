"""Workload A: many files of 1 KB are admitted, upper-cased and published durably."""

import random

from bench.peers import pgq_small_objects
from bench.service import serving


def report(rig):
    count = rig.sized(10_000)
    generator = random.Random(1)
    files = {f"{number:06}.txt": generator.randbytes(512).hex().encode() for number in range(count)}

    def prepare(root):
        (root / "staged").mkdir()
        for name, content in files.items():
            (root / "staged" / name).write_bytes(content)

    def verify(root):
        found = {path.name: path.read_bytes() for path in (root / "outbox" / "batch").iterdir()}
        assert found == {name: content.upper() for name, content in files.items()}

    async def tpf(root, url):
        async with serving("small_objects", root, url) as service:
            return await service.time_batch(count)

    systems = {"PgQueuer": pgq_small_objects.run, "tpf": tpf}
    rig.compare(f"A. Small objects: {count:,} files", count, "files", systems, prepare, verify)
