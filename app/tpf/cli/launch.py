"""What the commands that load pipelines share: their options, and the order of starting up."""

import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tpf.settings import Settings
from tpf.telemetry import logs
from tpf.workers.child import Child

if TYPE_CHECKING:
    from tpf.pipeline.plan import Plan

Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help="Pipeline files.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Processes = Annotated[
    int | None, typer.Option(min=1, help="Worker processes. [default: one per core]")
]
AcceptChanges = Annotated[
    bool,
    typer.Option("--accept-changes", help="Start although an edit changes what counts as done."),
]


@dataclass(frozen=True, slots=True)
class Launch:
    settings: Settings
    """With `database_url` set."""
    plans: Sequence["Plan"]
    children: Sequence[Child]
    spawn: Callable[[], Child]


def _load_engine() -> None:
    """Once, for this process and the workers that are forked from it."""
    gc.disable()
    import tpf.workers.process  # noqa: F401
    from tpf.pipeline.config.document import PipelineConfig

    PipelineConfig.model_rebuild()
    gc.freeze()
    gc.enable()


@contextmanager
def launch(files: Sequence[Path], processes: int = 0, log_level: str = "info") -> Iterator[Launch]:
    """Starts the workers first, so that they load while this process does."""
    settings = Settings.from_environment(*files)
    logs.configure(settings.log_format, log_level)
    spawn = partial(Child, [file.absolute() for file in files], os.dup(1))
    # A short command forks its first workers. A server's all start alike, and it can afford to.
    fork = log_level != "info" and sys.platform == "linux" and threading.active_count() == 1
    if fork and processes:
        _load_engine()
    children = [spawn(fork=fork) for _ in range(processes)]
    try:
        from tpf.pipeline.compiler import compile_pipelines
        from tpf.store.embedded import database_url

        with redirect_stdout(sys.stderr):
            plans = compile_pipelines(files)
        for warning in (warning for plan in plans for warning in plan.warnings if processes):
            print(f"Warning: {warning}", file=sys.stderr)
        with database_url(settings) as url:
            yield Launch(replace(settings, database_url=url), plans, children, spawn)
    finally:
        for child in children:
            child.close()
