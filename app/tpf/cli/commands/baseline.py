"""`tpf baseline`: marks what a source holds now as seen."""

import json

import typer

from tpf.cli.display import count, one_line
from tpf.cli.launch import Json, launch
from tpf.cli.one_pipeline import File, with_pipeline

app = typer.Typer()


@app.command()
def baseline(file: File, as_json: Json = False) -> None:
    """Mark what is in the source now as seen, without running it."""
    from tpf.cli.dry_run import left_aside
    from tpf.flow.bridges import in_thread
    from tpf.runtime import first_look

    with launch([file], log_level="warning") as launched:
        report, marked = with_pipeline(launched, lambda *o: in_thread(first_look.baseline, *o))
    if as_json:
        print(json.dumps({"listed": report.listed, "marked": marked, "notReady": report.held}))
        return
    name = launched.plans[0].name
    lines = [f"{name}: {count(report.listed, 'object')} listed, {marked:,} marked as seen."]
    lines += left_aside(report)
    if report.held:
        lines.append("What is not ready was not marked, and will run once it is.")
    if marked:
        lines.append("A changed file is new again. To run a marked one, use tpf reprocess.")
    print(*map(one_line, lines), sep="\n")
