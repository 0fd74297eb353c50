"""Gives a plan its ids in the database, and refuses edits that would change stored keys."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from tpf.connectors.protocol import Store
from tpf.connectors.registry import open_store
from tpf.model.errors import UsageError
from tpf.pipeline.config.publish import TargetConfig
from tpf.pipeline.config.sources import SourceConfig
from tpf.pipeline.handoffs import branch_gates
from tpf.pipeline.plan import Plan
from tpf.store import branches, pipelines
from tpf.store.database import Database
from tpf.store.ids import new_id


@dataclass(frozen=True, slots=True)
class Registered:
    plan: Plan
    id: int
    gates: dict[str, int]
    """The id of each await step, by its name."""
    only: UUID | None = None
    """Between standard input and output, the identity of this command's own input. It runs no
    other, since that one's answer belongs on another command's output."""


def store_of(plan: Plan, section: SourceConfig | TargetConfig) -> Store:
    return open_store(
        section.provider,
        section.location,
        plan.config.connection(section),
        base=plan.file.parent,
        upload=section.upload if isinstance(section, TargetConfig) else None,
    )


def key_shape(plan: Plan) -> dict[str, Any]:
    shape: dict[str, Any] = {"source": None}
    if (source := plan.input.source) is not None:
        fields = sorted(set(source.identity.fields))
        local = source.provider in ("filesystem", "stdio")
        place = plan.input.source_name if local else store_of(plan, source).container
        shape["source"] = {
            "identity.fields": fields,
            "provider": source.provider if "provider" in fields else None,
            "name" if local else "container": place if "container" in fields else None,
        }
    shape["awaits"] = {
        step.name: list(step.config.idempotency.fields)
        for step in plan.steps
        if step.config.idempotency is not None
    } | {name: [] for name in branch_gates(plan)}
    return shape


async def register(database: Database, plan: Plan, *, accept_changes: bool = False) -> Registered:
    shape = key_shape(plan)
    transports = {s.name: s.config.await_.transport.type for s in plan.steps if s.config.await_}
    transports |= dict.fromkeys(branch_gates(plan), branches.TRANSPORT)
    found = await database.run(pipelines.register, plan.name, shape, transports)
    if found.key_shape != shape:
        if not accept_changes and (repeats := await _repeats(database, found, shape)):
            raise UsageError(
                f"{plan.file}: this edit changes what counts as already done.\n"
                + "".join(f"  {line}\n" for line in repeats)
                + "Undo the edit, or start once with --accept-changes."
            )
        await database.run(pipelines.accept_key_shape, found.id, shape)
    return Registered(plan, found.id, found.gates, new_id() if _is_piped(plan) else None)


def _is_piped(plan: Plan) -> bool:
    if plan.input.source is None or plan.input.source.provider != "stdio":
        return False
    from tpf.connectors.stdio import has_input

    return has_input() and any(t.provider == "stdio" for t in plan.config.publish.values())


async def _repeats(
    database: Database, found: pipelines.Registration, shape: dict[str, Any]
) -> list[str]:
    """What the new shape would do a second time."""
    lines, old = [], found.key_shape
    changed_source = old["source"] and shape["source"] and old["source"] != shape["source"]
    if changed_source and (count := await database.query(pipelines.count_admitted, found.id)):
        changes = ", ".join(
            f"{name} was {value} and is {shape['source'].get(name)}"
            for name, value in old["source"].items()
            if value != shape["source"].get(name)
        )
        lines.append(f"The source's {changes}: up to {count:,} objects would run again.")
    for step, fields in old["awaits"].items():
        now = shape["awaits"].get(step)
        if now != fields and (count := await database.query(pipelines.count_sent, found.id, step)):
            change = "is gone or renamed" if now is None else f"was keyed by {fields}, not {now}"
            lines.append(f'The await "{step}" {change}: {count:,} requests could be sent again.')
    return lines
