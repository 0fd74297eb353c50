"""Workload D: compressed CSV files become Parquet, or an Iceberg table. Whole processes count."""

import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from bench import transactions
from tpf.store.migrate import migrate

FILES = 20
PEER = Path(__file__).parents[1] / "peers" / "dlt_table_load.py"


def _timed(command, root, **variables):
    os.sync()
    start = time.perf_counter()
    subprocess.run(
        command, cwd=root, env=os.environ | variables, check=True, stdout=subprocess.PIPE
    )
    return time.perf_counter() - start


async def _dlt(kind, root, url):
    return _timed([sys.executable, "-P", PEER, kind], root)


async def _tpf(kind, root, url):
    shutil.copy(transactions.PIPELINES / f"{kind}.yaml", root)
    await migrate(url)
    command = [sys.executable, "-P", "-m", "tpf", "run", f"{kind}.yaml"]
    return _timed(command, root, TPF_DATABASE_URL=url)


def report(rig):
    each, inbox = rig.sized(100_000), rig.folder / "transactions"
    inbox.mkdir()
    total = sum(
        transactions.write(inbox / f"{n:02}.csv.gz", n * each, each, days=3) for n in range(FILES)
    )
    for kind in ("parquet", "iceberg"):
        rig.compare(
            f"D. Table load, {kind}: {FILES} files of {each:,} rows",
            FILES * each,
            "rows",
            {"dlt": partial(_dlt, kind), "tpf": partial(_tpf, kind)},
            lambda root: shutil.copytree(inbox, root / "inbox"),
            partial(transactions.verify, kind=kind, count=FILES * each, total=total),
        )
