"""Gives each run a fresh folder and database, takes the systems in turn, and prints the ratios."""

import asyncio
import os
import statistics
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import uvloop

from tests.support.postgres import temporary_database


@dataclass(frozen=True)
class Rig:
    server_url: str
    folder: Path
    runs: int
    scale: float
    only: str

    def sized(self, count):
        return max(1, round(count * self.scale))

    @contextmanager
    def fresh(self):
        # The folder stays until all runs are over: ext4 is slow to create files just after
        # many were deleted, which would tax whichever system came next.
        root = Path(tempfile.mkdtemp(dir=self.folder), "project")
        root.mkdir()
        with temporary_database(self.server_url) as url:
            yield root, url

    def compare(self, title, count, unit, systems, prepare, verify):
        """Each system is `async (root, url) -> seconds`. The one named tpf is set against the rest.

        `prepare(root)` writes the input, and `verify(root)` raises unless the output is right.
        """
        seconds = {name: [] for name in systems if self.only.lower() in name.lower()}
        for _ in range(self.runs):
            for name, taken in seconds.items():
                with self.fresh() as (root, url):
                    prepare(root)
                    taken.append(uvloop.run(systems[name](root, url)))
                    verify(root)
        medians = {name: statistics.median(taken) for name, taken in seconds.items()}
        print(f"\n{title}\n\n| System | Median | {unit}/s | tpf's lead | Runs (s) |")
        print("|---|---|---|---|---|")
        for name, median in medians.items():
            lead = f"{median / medians['tpf']:.2f}x" if name != "tpf" and "tpf" in medians else ""
            each = ", ".join(f"{taken:.2f}" for taken in seconds[name])
            print(f"| {name} | {median:.2f} s | {count / median:,.0f} | {lead} | {each} |")


async def reach(total, progress, timeout=900, longest_pause=0.1):
    """Waits for `await progress()` to reach `total`, asking seldom until the end is near."""
    start = time.monotonic()
    while (done := await progress()) < total:
        elapsed = time.monotonic() - start
        if elapsed > timeout:
            raise TimeoutError(f"{done} of {total} after {timeout} s")
        pause = elapsed * (total - done) / done / 3 if done else elapsed / 50
        await asyncio.sleep(min(max(pause, 0.005), longest_pause))


def arrive(root, batch="batch"):
    """Moves all of staged/ into the inbox at once, with no earlier writes left to flush."""
    os.sync()
    (root / "inbox").mkdir(exist_ok=True)
    (root / "staged").rename(root / "inbox" / batch)
