"""`tpf run`: polls once, and works until there is nothing left to do."""

from typing import Annotated

import typer

from tpf.cli.launch import AcceptChanges, Files, Json, Processes, launch
from tpf.workers.child import cores

app = typer.Typer()


@app.command()
def run(
    files: Files,
    as_json: Json = False,
    processes: Processes = None,
    accept_changes: AcceptChanges = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list what would be admitted.")
    ] = False,
) -> None:
    """Poll once, then work until every execution has ended or waits for a person."""
    if dry_run:
        from tpf.cli.dry_run import dry_run as rehearse

        rehearse(files, as_json, accept_changes)
        return
    with launch(files, processes or cores(), "warning") as launched:
        import uvloop

        from tpf.cli.one_run import run_once

        summary = uvloop.run(run_once(launched, accept_changes))
    summary.show(as_json)
    raise typer.Exit(summary.exit_status())
