"""Gives a pipeline as a graph, with what stands at each node now."""

from collections.abc import Sequence
from typing import Literal

from fastapi import APIRouter

from tpf.api.service import Served
from tpf.api.views import View
from tpf.model.status import LIVE, Status
from tpf.pipeline.plan import StepPlan
from tpf.runtime.registration import Registered
from tpf.store import gauges, step_counts
from tpf.store.database import Tx

router = APIRouter(prefix="/api/pipelines", tags=["pipelines"])

_MOST_COUNTED = 100_000


class Link(View):
    pipeline: str
    policy: str


class Node(View):
    kind: Literal["source", "step", "await", "target"]
    name: str
    via: str | None = None
    """The provider or the transport."""
    takes: str | None = None
    gives: str | None = None
    links: Sequence[Link] = ()
    received: int = 0
    """This and the next three are summed over the `recent` newest executions."""
    emitted: int = 0
    rejected: int = 0
    seconds: float = 0
    failed: int = 0
    """Unresolved failures at this step."""
    unsent: int = 0
    in_flight: int = 0


class Graph(View):
    columns: list[list[Node]]
    """In the order of flow. The nodes of one column take different items."""
    counts: dict[Status, int]
    """Live and failed executions, each counted up to `mostCounted`."""
    most_counted: int
    recent: int
    workers: int
    chores_failing: int


@router.get("/{name}/graph")
async def graph(service: Served, name: str) -> Graph:
    """Its source, steps and targets, with live counts."""
    return await service.database.query(_graph, service.pipeline(name))


async def _graph(tx: Tx, pipeline: Registered) -> Graph:
    plan = pipeline.plan
    totals = await step_counts.recent_totals(tx, pipeline.id)
    failures = await step_counts.failures(tx, pipeline.id)
    source = Node(
        kind="source",
        name=plan.input.source_name or "Submitted",
        via=plan.input.source.provider if plan.input.source else None,
        gives=plan.input.emits.name,
    )
    source.received, source.emitted, source.rejected, _ = totals.get("", (0, 0, 0, 0))
    nodes = {step.name: _node(step) for step in plan.steps}
    for name, node in nodes.items():
        node.received, node.emitted, node.rejected, node.seconds = totals.get(name, (0, 0, 0, 0))
        node.failed = failures.get(name, 0)
        if node.kind == "await":
            node.unsent, node.in_flight = await gauges.requests(tx, pipeline.gates[name])
    columns = [[source], *([nodes[s.name] for s in steps] for steps in _columns(plan.steps))]
    if plan.output:
        outputs = ((plan.output, plan.result.name), (plan.output.rejects, "rejects"))
        columns.append(
            [
                Node(
                    kind="target", name=output.target_name, via=output.target.provider, takes=takes
                )
                for output, takes in outputs
                if output
            ]
        )
    state = await gauges.of_pipeline(tx, pipeline.id)
    counts = await gauges.executions(tx, pipeline.id, [*LIVE, Status.FAILED], _MOST_COUNTED)
    return Graph(
        columns=columns,
        counts={Status(status): count for status, count, _ in counts},
        most_counted=_MOST_COUNTED,
        recent=step_counts.RECENT,
        workers=state.workers,
        chores_failing=state.chores_failing,
    )


def _node(step: StepPlan) -> Node:
    return Node(
        kind="await" if step.config.await_ else "step",
        name=step.name,
        via=step.config.await_.transport.type if step.config.await_ else None,
        takes=step.takes.name,
        gives=step.gives.name,
        links=[Link(pipeline=each.pipeline, policy=each.policy) for each in step.handoffs],
    )


def _columns(steps: Sequence[StepPlan]) -> list[list[StepPlan]]:
    """A step stands beside those before it if it takes none of their items."""
    columns: list[list[StepPlan]] = []
    for step in steps:
        if columns and all(
            step.takes.outside(other.gives).variants == step.takes.variants for other in columns[-1]
        ):
            columns[-1].append(step)
        else:
            columns.append([step])
    return columns
