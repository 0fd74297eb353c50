"""`tpf check`: reports all that is wrong with pipeline files, and runs nothing."""

import asyncio
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from tpf.connectors.registry import open_store
from tpf.model.errors import ConfigError, TpfError
from tpf.pipeline.compiler import compile_pipelines
from tpf.pipeline.config.publish import TargetConfig
from tpf.pipeline.config.sources import SourceConfig
from tpf.pipeline.plan import Plan
from tpf.settings import Settings

CONNECT_SECONDS = 10

app = typer.Typer()


@dataclass(frozen=True, slots=True)
class Probe:
    name: str
    error: str | None = None
    warnings: Sequence[str] = ()


@app.command()
def check(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Pipeline files.")],
    connect: Annotated[
        bool, typer.Option("--connect", help="Also try the database and the stores.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Report every error in these pipelines at once, each with its line."""
    try:
        plans = compile_pipelines(files)
    except ConfigError as error:
        if not as_json:
            raise
        print(json.dumps(_report([], [], errors=error.problems)))
        raise typer.Exit(2) from None
    probes = list(_probes(plans)) if connect else []
    if as_json:
        print(json.dumps(_report(plans, probes, errors=())))
    else:
        _show(plans, probes)
    if any(probe.error for probe in probes):
        raise typer.Exit(2)


def _report(plans: list[Plan], probes: list[Probe], errors: Sequence[Any]) -> dict[str, Any]:
    return {
        "ok": not errors and not any(probe.error for probe in probes),
        "errors": [asdict(problem) for problem in errors],
        "warnings": [asdict(problem) for plan in plans for problem in plan.warnings],
        "pipelines": [
            {"name": plan.name, "file": str(plan.file), "steps": _steps(plan)} for plan in plans
        ],
        "connections": [asdict(probe) for probe in probes],
    }


def _steps(plan: Plan) -> list[dict[str, str]]:
    return [
        {
            "name": step.name,
            "kind": step.config.kind,
            "cardinality": step.cardinality,
            "takes": step.takes.name,
            "gives": step.gives.name,
        }
        for step in plan.steps
    ]


def _show(plans: list[Plan], probes: list[Probe]) -> None:
    for plan in plans:
        for warning in plan.warnings:
            print(f"Warning: {warning}", file=sys.stderr)
        print(f"{plan.name}: no errors.")
        width = max((len(step.name) for step in plan.steps), default=0)
        for step in _steps(plan):
            many = [" (many)" * (side == "MANY") for side in step["cardinality"].split("_TO_")]
            print(f"  {step['name']:{width}}  {step['takes']}{many[0]} -> {step['gives']}{many[1]}")
    for probe in probes:
        print(
            f"{probe.name}: {probe.error or 'reached.'}", file=sys.stderr if probe.error else None
        )
        for text in probe.warnings:
            print(f"Warning: {probe.name}: {text}", file=sys.stderr)


def _probes(plans: list[Plan]) -> Iterator[Probe]:
    yield _probe_database(plans)
    for plan in plans:
        for name, source in plan.config.sources.items():
            yield _probe_store(plan, f'{plan.name}, source "{name}"', source)
        for name, target in plan.config.publish.items():
            label = f'{plan.name}, target "{name}"'
            probe = _probe_store if target.kind == "object" else _probe_table
            yield probe(plan, label, target)


def _probe_store(plan: Plan, label: str, section: SourceConfig | TargetConfig) -> Probe:
    connection, base = plan.config.connection(section), plan.file.parent
    try:
        with closing(
            open_store(section.provider, section.location, connection, base=base)
        ) as store:
            return Probe(label, warnings=store.probe(write=isinstance(section, TargetConfig)))
    except TpfError as error:
        return Probe(label, str(error))


def _probe_table(plan: Plan, label: str, target: TargetConfig) -> Probe:
    from tpf.runtime.tables import place_of
    from tpf.store.embedded import database_url

    settings = Settings.from_environment(plan.file)
    try:
        with database_url(settings) as url:
            place_of(plan, target, url, settings.lease_seconds).probe()
    except TpfError as error:
        return Probe(label, str(error))
    return Probe(label)


def _probe_database(plans: list[Plan]) -> Probe:
    import asyncpg

    from tpf.store.embedded import database_url

    async def ask(url: str) -> int:
        connection = await asyncpg.connect(url, timeout=CONNECT_SECONDS)
        await connection.close()
        return connection.get_server_version().major

    try:
        with database_url(Settings.from_environment(*(plan.file for plan in plans))) as url:
            version = asyncio.run(ask(url))
    except (TpfError, OSError, ValueError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        reason = str(error).rstrip(".") or f"no answer in {CONNECT_SECONDS} s"
        return Probe("database", f"cannot connect: {reason}. Check TPF_DATABASE_URL.")
    return Probe("database", None if version >= 14 else f"needs PostgreSQL 14, not {version}.")
