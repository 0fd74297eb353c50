"""`tpf serve`: the service."""

from importlib.util import find_spec
from typing import Annotated

import typer

from tpf.api.listening import listen
from tpf.cli.launch import AcceptChanges, Files, Processes, launch
from tpf.model.errors import UsageError
from tpf.telemetry import metrics
from tpf.workers.child import cores

ROLES = ("poller", "worker", "api")

app = typer.Typer()


@app.command()
def serve(
    files: Files,
    roles: Annotated[str, typer.Option(help="What this server does.")] = ",".join(ROLES),
    processes: Processes = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="For the API, health checks and metrics.")
    ] = 8080,
    grpc_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Also serve Ingest and Subscribe by gRPC.")
    ] = None,
    accept_changes: AcceptChanges = False,
) -> None:
    """Poll, work and answer the API until stopped."""
    chosen = {role.strip() for role in roles.split(",")}
    if not chosen <= set(ROLES):
        raise UsageError(f"--roles takes any of {','.join(ROLES)}, not {roles!r}.")
    if grpc_port is not None:
        if "api" not in chosen:
            raise UsageError("--grpc-port needs the api role.")
        if find_spec("grpc") is None:
            raise UsageError("--grpc-port needs the extra tpf-pipeline[grpc]. Install tpf with it.")
    with listen(host, port) as listener:
        metrics.start(f"{host}:{port} {sorted(chosen)} {[str(f.resolve()) for f in files]}")
        with launch(files, (processes or cores()) if "worker" in chosen else 0) as launched:
            import uvloop

            from tpf.cli.serving import serve_until_stopped

            uvloop.run(serve_until_stopped(launched, chosen, listener, accept_changes, grpc_port))
