"""Runs the chosen workloads on TPF_DATABASE_URL, or on an embedded Postgres."""

import argparse
import os
import pkgutil
import platform
import tempfile
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from bench import workloads
from bench.rig import Rig
from tests.support.machine import CHECKOUT
from tests.support.postgres import embedded_server, sql


def main():
    modules = {
        module.name.partition("_")[0]: module.name
        for module in pkgutil.iter_modules(workloads.__path__)
    }
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", type=str.lower, help=f"of {', '.join(modules)} (all)")
    parser.add_argument("--runs", type=int, default=3, help="runs for each median (3)")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the input's size (1)")
    parser.add_argument("--only", default="", help="only the systems whose name has this text")
    # Not the system's temporary folder: where that is in memory, fsync costs nothing.
    parser.add_argument("--dir", type=Path, default=CHECKOUT / ".tools", help="where files go")
    options = parser.parse_args()
    if unknown := set(options.names) - set(modules):
        parser.error(f"no workload {', '.join(unknown)}; choose from {', '.join(modules)}")

    options.dir.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="bench-", dir=options.dir.resolve())
        folder = Path(stack.enter_context(scratch))
        url = os.environ.get("TPF_DATABASE_URL")
        url = url or stack.enter_context(embedded_server(folder / "postgres"))
        print(
            f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, "
            f"Python {platform.python_version()}, "
            f"PostgreSQL {sql(url, 'SHOW server_version')[0][0]}"
        )
        rig = Rig(url, folder, options.runs, options.scale, options.only)
        for name in options.names or modules:
            import_module(f"{workloads.__name__}.{modules[name]}").report(rig)


if __name__ == "__main__":
    main()
