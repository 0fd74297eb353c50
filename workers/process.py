"""A worker process: the one place where users' steps run. Its supervisor starts and watches it."""

import asyncio
import gc
import os
import pickle
import signal
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import uvloop

from tpf.awaits.dispatcher import Dispatcher
from tpf.flow.watchboard import Watchboard
from tpf.model.errors import TpfError
from tpf.payloads import workspace
from tpf.pipeline.compiler import compile_pipelines
from tpf.pipeline.plan import Plan
from tpf.runtime import tables
from tpf.runtime.pipeline import Pipeline
from tpf.runtime.registration import Registered
from tpf.runtime.worker_context import WorkerContext
from tpf.store.database import Database
from tpf.store.hints import Hints
from tpf.telemetry import logs, spans
from tpf.workers.chores import Chores
from tpf.workers.executor import Executor
from tpf.workers.orders import LITTERED, UNFIT, Orders


async def work(context: WorkerContext, loaded: Sequence[Registered], stop: asyncio.Event) -> bool:
    """Works until `stop`, then drains. Returns whether staging may have been left behind."""
    pipelines = [Pipeline(context, registered) for registered in loaded]
    loops: list[Executor | Dispatcher | Chores] = [
        Executor(context, pipelines),
        *(gate.dispatcher for pipeline in pipelines for gate in pipeline.gates),
        *(Chores(pipeline) for pipeline in pipelines),
    ]
    async with asyncio.TaskGroup() as tasks:
        beside = [tasks.create_task(context.hints.listen())]
        beside += [tasks.create_task(run()) for p in pipelines for run in p.services]
        running = [tasks.create_task(loop.run()) for loop in loops]
        if logs.enabled("info"):
            await context.database.warm(4)
        logs.info("worker.ready", worker_id=str(context.id), pid=os.getpid())
        await stop.wait()
        for loop in loops:
            loop.stop()
        await asyncio.wait(running)
        for task in beside:
            task.cancel()
    return any(pipeline.publisher.littered for pipeline in pipelines)


async def _serve(orders: Orders, plans: Sequence[Plan], board: Watchboard) -> bool:
    stop, loop, settings = asyncio.Event(), asyncio.get_running_loop(), orders.settings
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGTERM, signal.SIGINT))
    assert settings.database_url is not None
    async with Database.open(
        settings.database_url, size=5, patience=orders.patience, pooled=orders.pooled
    ) as database:
        context = WorkerContext(orders.worker_id, settings, database, Hints(database), board)
        return await work(context, orders.register(plans), stop)


def _leave(status: int) -> NoReturn:
    """Users' threads may be stuck, so nothing is waited for."""
    workspace.remove_own()
    spans.flush()
    sys.stdout.flush()
    os._exit(status)


def _leave_with_supervisor(orders: int) -> None:
    os.read(orders, 1)
    _leave(1)


def main(board: int, orders_from: int, files: Sequence[Path]) -> NoReturn:
    gc.set_threshold(20_000, 20, 20)
    # The files are compiled while the supervisor is still starting, and it reports their errors.
    plans: list[Plan] | TpfError
    try:
        plans = compile_pipelines(files)
        for plan in plans:
            tables.preload(plan)
    except TpfError as error:
        plans = error
    try:
        with open(orders_from, "rb", closefd=False) as pipe:
            orders: Orders = pickle.load(pipe)
    except EOFError:
        _leave(0)
    threading.Thread(target=_leave_with_supervisor, args=[orders_from], daemon=True).start()
    logs.configure(orders.settings.log_format, orders.log_level)
    # The event loop's turns are short, and each round trip to Postgres waits for one.
    sys.setswitchinterval(0.001)
    gc.freeze()
    try:
        if isinstance(plans, TpfError):
            raise plans
        littered = uvloop.run(_serve(orders, plans, Watchboard(board)))
    except TpfError as error:
        Watchboard(board).complain(str(error))
        _leave(UNFIT)
    except BaseException:
        logs.error("worker.crashed", exc_info=True)
        _leave(1)
    _leave(LITTERED if littered else 0)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), [Path(file) for file in sys.argv[3:]])
