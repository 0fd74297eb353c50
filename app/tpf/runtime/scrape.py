"""Answers a Prometheus scrape: this server's counts, and the state of its pipelines."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, product

from prometheus_client import CollectorRegistry, Metric, generate_latest

from tpf.model.errors import Outage
from tpf.runtime.registration import Registered
from tpf.store import gauges, tallies
from tpf.store.database import Database, Tx
from tpf.telemetry import catalog, metrics
from tpf.telemetry.catalog import AWAIT, BUCKETS, HANDOFF, METRICS, PIPELINE, SOURCE, STEP, TARGET
from tpf.telemetry.count_files import Series

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_PATIENCE = 3

Values = dict[Series, list[float]]


async def resume_counts(database: Database) -> None:
    """Before the workers start. Counts that were made on another database are dropped."""
    recorder = metrics.recorder
    if recorder is not None and not await database.query(tallies.enrol, recorder.server):
        recorder.clear()


async def scrape(database: Database, pipelines: Sequence[Registered]) -> bytes:
    """While Postgres is away, what is read from it is left out, so that none seems to be reset."""
    values = dict(_zeros(pipelines))
    try:
        async with asyncio.timeout(_PATIENCE):
            values |= await database.run(_stored, pipelines)
    except (Outage, TimeoutError):
        values[_series("database_up", {})] = [0]
    if metrics.recorder is not None:
        counted = metrics.recorder.totals().items()
        values |= {s: cells for s, cells in counted if _kind(s[0]) in ("counter", "histogram")}
    registry = CollectorRegistry()
    registry.register(_Families(values))
    return generate_latest(registry)


def _kind(name: str) -> str | None:
    """None for a name that only an earlier version counted."""
    return METRICS[name].kind if name in METRICS else None


def _series(name: str, labels: dict[str, str], **more: str) -> Series:
    return name, tuple(sorted((labels | more).items()))


def _parts(pipeline: Registered, subject: tuple[str, ...]) -> list[tuple[int, dict[str, str]]]:
    """The labels of each part of that kind, with the id that its tallies are kept under."""
    plan, source = pipeline.plan, pipeline.plan.input.source
    parts: dict[tuple[str, ...], list[tuple[str, ...]]] = {
        PIPELINE: [()],
        SOURCE: [(plan.input.source_name or "", source.provider)] if source else [],
        TARGET: [(name, target.provider) for name, target in plan.config.publish.items()],
        STEP: [(step.name,) for step in plan.steps],
        HANDOFF: [(step.name, to.pipeline) for step in plan.steps for to in step.handoffs],
        AWAIT: [(s.name, s.config.await_.transport.type) for s in plan.steps if s.config.await_],
    }
    return [
        (
            pipeline.gates[part[0]] if subject == AWAIT else pipeline.id,
            dict(zip(subject, (plan.name, *part), strict=True)),
        )
        for part in parts[subject]
    ]


def _zeros(pipelines: Sequence[Registered]) -> Iterator[tuple[Series, list[float]]]:
    for reason in catalog.UNTRACED:
        yield _series("await_completion_dropped", dict.fromkeys(AWAIT, ""), reason=reason), [0.0]
    for pipeline, (name, metric) in product(pipelines, METRICS.items()):
        if width := {"counter": 1, "histogram": len(BUCKETS) + 2}.get(metric.kind):
            splits = product(*metric.split.values())
            for (_, labels), more in product(_parts(pipeline, metric.subject), splits):
                split = dict(zip(metric.split, map(str, more), strict=True))
                yield _series(name, labels, **split), [0.0] * width


async def _stored(tx: Tx, pipelines: Sequence[Registered]) -> Values:
    values: Values = {}

    def put(name: str, value: float | None, labels: dict[str, str], **more: str) -> None:
        if value is not None:
            values[_series(name, labels, **more)] = [value]

    put("database_up", 1, {})
    tallied = await tallies.of_server(tx, metrics.recorder.server) if metrics.recorder else {}
    statuses = METRICS["executions"].split["status"]
    for pipeline in pipelines:
        for name, metric in METRICS.items():
            if metric.kind == "tally":
                for subject, labels in _parts(pipeline, metric.subject):
                    put(name, tallied.get((name, subject), 0), labels)
        state, own = await gauges.of_pipeline(tx, pipeline.id), {"pipeline": pipeline.plan.name}
        put("pipeline_paused", state.paused, own)
        put("workers", state.workers, own)
        put("chores_failing", state.chores_failing, own)
        for _, labels in _parts(pipeline, SOURCE):
            put("source_last_poll_age_seconds", state.poll_age, labels)
            put("source_last_arrival_age_seconds", state.arrival_age, labels)
            put("source_poll_failing", state.poll_failing, labels)
        found = await gauges.executions(tx, pipeline.id, statuses, catalog.MOST_COUNTED)
        for status, count, age in found:
            put("executions", count, own, status=status)
            put("oldest_execution_age_seconds", age, own, status=status)
        for gate_id, labels in _parts(pipeline, AWAIT):
            unsent, sent = await gauges.requests(tx, gate_id)
            put("await_requests", unsent, labels, status="unsent")
            put("await_requests", sent, labels, status="sent")
    return values


class _Families:
    """A prometheus-client collector of values that are known already."""

    def __init__(self, values: Values) -> None:
        self._values = defaultdict(list)
        for (name, labels), cells in sorted(values.items()):
            self._values[name].append((dict(labels), cells))

    def collect(self) -> Iterator[Metric]:
        for name, declared in METRICS.items():
            kind = "counter" if declared.kind == "tally" else declared.kind
            family = Metric(f"tpf_{name}", declared.help, kind)
            for labels, (value, *buckets) in self._values[name]:
                suffix = {"counter": "_total", "gauge": "", "histogram": "_sum"}[kind]
                if buckets:
                    for bound, count in zip((*BUCKETS, "+Inf"), accumulate(buckets), strict=True):
                        within = labels | {"le": str(bound)}
                        family.add_sample(f"{family.name}_bucket", within, count)
                    family.add_sample(f"{family.name}_count", labels, sum(buckets))
                family.add_sample(family.name + suffix, labels, value)
            yield family
