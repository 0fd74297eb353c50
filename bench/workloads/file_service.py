"""One very large file through a `Path -> Path` step, with each process's peak memory."""

import hashlib
import random

from bench.peers import by_hand_large_file
from bench.service import serving
from bench.workloads.memory import BUDGET_MB


def report(rig):
    megabytes, peaks = rig.sized(2048), []
    block, digest = random.Random(1).randbytes(1 << 20), hashlib.sha256()
    for _ in range(megabytes):
        digest.update(block)

    def prepare(root):
        (root / "staged").mkdir()
        with (root / "staged" / "large.bin").open("wb") as file:
            file.writelines([block] * megabytes)

    def verify(root):
        output = root / "outbox" / "copy-large.bin"
        assert by_hand_large_file.checksum(output) == digest.hexdigest()
        output.unlink()
        (root / "inbox" / "batch" / "large.bin").unlink()

    async def tpf(root, url):
        async with serving("large_file", root, url) as service:
            seconds = await service.time_batch(1)
            peaks.extend(service.peaks_mb().values())
            return seconds

    systems = {"By hand": by_hand_large_file.run, "tpf": tpf}
    rig.compare(f"File service: {megabytes:,} MiB", megabytes, "MiB", systems, prepare, verify)
    if peaks:
        print(f"\nThe largest process of tpf peaked at {max(peaks):.0f} MB.")
        if max(peaks) > BUDGET_MB:
            raise SystemExit(f"A process passed the budget of {BUDGET_MB} MB.")
