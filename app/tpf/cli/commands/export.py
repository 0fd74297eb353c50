"""`tpf export`: writes what another system needs to run a pipeline."""

import os
import re
import sys
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from tpf.model.errors import UsageError
from tpf.pipeline.compiler import compile_pipelines
from tpf.pipeline.plan import Plan

app = typer.Typer(help="Write what another system needs to run a pipeline.", no_args_is_help=True)

# Every value goes in as a Python literal, and no shell or template engine ever sees it.
_DAG = '''\
"""Runs a tpf pipeline on its schedule. Written by `tpf export airflow`."""

import datetime
import subprocess

import pendulum

try:
    from airflow.sdk import DAG, task
except ImportError:  # Airflow 2
    from airflow import DAG
    from airflow.decorators import task

COMMAND = {command!a}

with DAG(
    dag_id={dag_id!a},
    schedule={schedule!a},
    start_date=pendulum.datetime(2000, 1, 1, tz={timezone!a}),
    # The ledger decides what is new, so one run makes up for any that were missed.
    catchup=False,
    max_active_runs=1,
    default_args={{"owner": {owner!a}}},
    tags=["tpf"],
):

    @task
    def run():
        with subprocess.Popen(
            COMMAND, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        ) as process:
            try:
                for line in process.stdout:
                    print(line, end="")
            except BaseException:
                process.terminate()
                raise
        if process.returncode:
            raise RuntimeError(f"tpf run exited with {{process.returncode}}.")

    run()
'''


@app.callback()
def _export() -> None:
    pass


@app.command()
def airflow(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The pipeline file.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The DAG file. [default: stdout]")
    ] = None,
    program: Annotated[
        str | None, typer.Option("--tpf", help="tpf, as Airflow's workers find it. [default: this]")
    ] = None,
    place: Annotated[
        str | None, typer.Option("--file", help="FILE, as they find it. [default: its path here]")
    ] = None,
) -> None:
    """Write a DAG that runs `tpf run FILE` on the source's schedule."""
    [plan] = compile_pipelines([file])
    if plan.input.source is None:
        raise UsageError(f"{file}: Airflow starts polls, so the pipeline needs input.from.")
    if plan.config.orchestration.engine != "airflow":
        hint = 'Add "orchestration: {engine: airflow}".'
        print(f"Warning: tpf serve would poll this pipeline too. {hint}", file=sys.stderr)
    start = [program] if program else [os.path.abspath(sys.executable), "-P", "-m", "tpf"]
    text = _dag(plan, [*start, "run", place or str(plan.file)])
    if output is None:
        print(text, end="")
        return
    try:
        output.write_text(text)
    except OSError as error:
        raise UsageError(f"Cannot write {output}: {error.strerror}.") from None


def _dag(plan: Plan, command: list[str]) -> str:
    assert plan.input.source is not None
    poll = plan.input.source.poll
    return _DAG.format(
        command=command,
        dag_id="tpf_" + re.sub(r"[^\w.-]", "_", plan.name),
        schedule=_cron(poll.schedule) if poll.schedule else timedelta(seconds=poll.interval),
        timezone=poll.timezone,
        owner=str(plan.config.metadata.owner or "tpf"),
    )


def _cron(schedule: str) -> str:
    """Of six fields, Airflow takes the last for the seconds, and we the first."""
    fields = schedule.split()
    return " ".join(fields[-5:] + fields[:-5])
