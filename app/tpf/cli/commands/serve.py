"""`tpf serve`: the service."""

from typing import Annotated

import typer

from tpf.cli.launch import AcceptChanges, Files, Launch, Processes, launch
from tpf.model.errors import UsageError
from tpf.workers.child import cores

ROLES = ("poller", "worker", "api")

app = typer.Typer()


@app.command()
def serve(
    files: Files,
    roles: Annotated[str, typer.Option(help="What this server does.")] = ",".join(ROLES),
    processes: Processes = None,
    port: int = 8080,
    accept_changes: AcceptChanges = False,
) -> None:
    """Poll, work and answer the API until stopped."""
    chosen = {role.strip() for role in roles.split(",")}
    if not chosen <= set(ROLES):
        raise UsageError(f"--roles takes any of {','.join(ROLES)}, not {roles!r}.")
    with launch(files, (processes or cores()) if "worker" in chosen else 0) as launched:
        import uvloop

        uvloop.run(_serve(launched, chosen, accept_changes))


async def _serve(launched: Launch, roles: set[str], accept_changes: bool) -> None:
    import asyncio
    from contextlib import AsyncExitStack

    from tpf.store.hints import Hints
    from tpf.workers.node import Node, Stop

    stop = Stop()
    async with AsyncExitStack() as stack:
        node = await stack.enter_async_context(
            Node.open(launched.settings, launched.plans, accept_changes=accept_changes)
        )
        if "worker" in roles:
            working = node.working(launched.children, launched.spawn, stop, "info")
            await stack.enter_async_context(working)
        hints = Hints(node.database)
        async with asyncio.TaskGroup() as tasks:
            loops = [tasks.create_task(hints.listen())]
            if "poller" in roles:
                loops += [tasks.create_task(p.run(hints)) for p in node.pollers().values()]
            await stop.asked.wait()
            for loop in loops:
                loop.cancel()
