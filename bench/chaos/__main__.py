"""Injects seeded faults into a running fleet, and exits with 1 if a promise broke."""

import argparse
import asyncio
import random
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from time import monotonic

import uvloop

from bench.chaos.checker import Checker
from bench.chaos.faults import KINDS, schedule
from bench.chaos.storm import Storm
from bench.chaos.world import World
from tests.support.machine import CHECKOUT

TELLING = {"fencing": "pause at file", "ledger": "send a file again", "staging": "pause at file"}
"""For each guard, the fault that it is there for."""


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m bench.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="decides the schedule (1)")
    parser.add_argument("--faults", type=int, default=1000, help="how many (1,000)")
    parser.add_argument("--rows", type=int, default=1_000_000, help="at least (1,000,000)")
    parser.add_argument("--seconds", type=float, default=900, help="for each of two phases (900)")
    parser.add_argument("--only", default="", help="only the kinds whose name has this text")
    parser.add_argument("--short", action="store_true", help="each kind once, over 10,000 rows")
    parser.add_argument("--without", choices=TELLING, help="a brief run with this guard removed")
    parser.add_argument("--dir", type=Path, default=CHECKOUT / ".tools", help="where files go")
    parser.add_argument("--keep", action="store_true", help="keep files and logs after a pass too")
    options = parser.parse_args()
    if options.without:
        options.only, options.faults, options.rows = TELLING[options.without], 2, 200
    options.kinds = [name for name in KINDS if options.only in name]
    if not options.kinds:
        parser.error(f"--only matches none of: {'; '.join(KINDS)}")
    if options.short:
        options.faults, options.rows = len(options.kinds), 10_000
    return options


async def run(options, folder):
    """Returns whether every fault struck and every promise held."""
    chance, world, started = random.Random(options.seed), World(folder), monotonic()
    names = schedule(options.kinds, options.faults, chance)
    async with world.running(options.without):
        storm = Storm(world)
        with suppress(TimeoutError):
            await asyncio.wait_for(storm.blow(names, options.rows, chance), options.seconds)
        blown = monotonic()
        with suppress(TimeoutError):
            await asyncio.wait_for(storm.settle(), options.seconds)
        settled = monotonic()
        checker = Checker(folder, world.sql, world.s3)
        await checker.check(storm.retried, world.peak_memory)
    timing = {"seconds of faults": blown - started, "seconds to settle": settled - blown}
    table(f"Faults, seed {options.seed}", {name: storm.struck[name] for name in options.kinds})
    table("In all", {"faults": storm.struck.total(), **checker.figures, **timing})
    reasons = Counter(code for _, _, code, _ in storm.retried)
    table("Retries by the operator", reasons or {"none": 0})
    print("\nPromises")
    for promise, findings in checker.broken.items():
        print(f"  {'BROKEN' if findings else 'held':>9}  {promise}")
        for finding in findings[:5] + [f"and {len(findings) - 5:,} more"] * (len(findings) > 5):
            print(f"{'':15}{finding}")
    if missed := len(names) - storm.struck.total():
        print(f"\nTime ran out with {missed} faults to go, during: {'; '.join(+storm.waiting)}")
    return not (missed or any(checker.broken.values()))


def table(title, figures):
    print(f"\n{title}")
    for name, figure in figures.items():
        print(f"  {figure:>9,.0f}  {name}")


def main():
    options = parse_options()
    options.dir.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="chaos-", dir=options.dir.resolve()))
    passed = uvloop.run(run(options, folder))
    if options.keep or not passed:
        print(f"\nThe files and logs are in {folder}")
    else:
        shutil.rmtree(folder)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
