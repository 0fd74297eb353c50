"""Polls one pipeline's source: on its interval or schedule, on request, and on file events."""

import asyncio
from contextlib import suppress
from datetime import datetime
from math import inf
from time import monotonic
from zoneinfo import ZoneInfo

from tpf.flow.bridges import in_thread
from tpf.ingest.poll import Ingest, PollReport
from tpf.model.errors import Outage, TpfError
from tpf.model.text import describe
from tpf.runtime.registration import Registered
from tpf.store import pipelines, poll_requests
from tpf.store.database import Database
from tpf.store.hints import Hints, set_within
from tpf.telemetry import logs, metrics

_SETTLE_ROUNDS = 5
"""A file that changes for this many settle periods is left for the next poll."""
_REST = 4
"""After a poll that admits nothing, file events wait this many times as long as it took, so that
a file being written in a large folder does not keep a core busy listing it."""


class Poller:
    def __init__(self, database: Database, pipeline: Registered, ingest: Ingest) -> None:
        plan = pipeline.plan
        assert plan.input.source is not None
        self._database = database
        self._pipeline = pipeline
        self._ingest = ingest
        self._config = plan.input.source.poll
        self._wake = asyncio.Event()
        self._rest_until = 0.0
        self._recorded: dict[bool, float] = {}
        """When a good poll was last recorded, with an arrival and without."""
        self._skipped: dict[str, str] = {}
        self._labels = {
            "pipeline": plan.name,
            "source": plan.input.source_name or "",
            "provider": ingest.store.provider,
        }

    async def poll(self, limit: int | None = None) -> PollReport:
        try:
            report = await in_thread(self._ingest.poll, limit)
        except Exception as error:
            self._recorded.clear()
            metrics.count("object_ingest_failed", **self._labels)
            with suppress(Outage):
                await self._database.run(
                    pipelines.record_poll, self._pipeline.id, False, describe(error)
                )
            raise
        metrics.count("object_ingest_listed_objects", report.listed, **self._labels)
        metrics.count("object_ingest_duplicate", report.known + report.resent, **self._labels)
        if report.admitted or report.resent:
            admitted = len(report.admitted)
            logs.info("source.polled", **self._labels, admitted=admitted, resent=report.resent)
        for key, reason in report.skipped.items() - self._skipped.items():
            logs.info("object.skipped", **self._labels, key=key, reason=reason)
        self._skipped = report.skipped
        arrived = bool(report.admitted or report.resent)
        # File events can bring many polls a second, and one record of them is enough.
        if monotonic() - self._recorded.get(arrived, -inf) > 1:
            await self._database.run(pipelines.record_poll, self._pipeline.id, arrived, None)
            self._recorded[arrived] = monotonic()
        return report

    async def poll_settled(self) -> PollReport:
        """One poll that waits for new files to settle."""
        report, cap = await self.poll(), self._config.max_files
        for _ in range(_SETTLE_ROUNDS):
            if report.settles_in is None or (cap is not None and len(report.admitted) >= cap):
                break
            await asyncio.sleep(report.settles_in)
            earlier, report = report, await self.poll(cap and cap - len(report.admitted))
            report.admitted[:0] = earlier.admitted
            report.resent += earlier.resent
            report.known = max(0, report.known - len(earlier.admitted) - earlier.resent)
        return report

    async def run(self, hints: Hints) -> None:
        """Runs until cancelled."""
        config, plan = self._config, self._pipeline.plan
        hints.on(f"poll:{plan.name}", self._wake.set)
        by_itself = config.enabled and plan.config.orchestration.engine == "tpf"
        by_interval = by_itself and config.schedule is None
        async with asyncio.TaskGroup() as tasks:
            if by_interval and config.watch and self._ingest.store.provider == "filesystem":
                tasks.create_task(self._watch(self._ingest.store.container))
            due = monotonic() + (0 if by_interval else self._until_scheduled(by_itself))
            logs.info("poller.ready", **self._labels)
            while True:
                woken = await set_within(self._wake, min(due - monotonic(), hints.interval))
                wanted = woken or due <= monotonic()
                try:
                    paused, asked = await self._database.single(
                        poll_requests.take, self._pipeline.id
                    )
                except Outage as error:
                    if wanted:
                        due = monotonic() + self._failed(error)
                    continue
                if asked:
                    self._recorded.clear()
                if paused and wanted:
                    wait = hints.interval if by_interval else self._until_scheduled(by_itself)
                    due = monotonic() + wait
                elif wanted or asked:
                    wait = await self._turn(by_interval) or self._until_scheduled(by_itself)
                    due = monotonic() + wait

    async def _turn(self, by_interval: bool) -> float | None:
        """Returns the seconds until the next poll, unless the schedule decides."""
        interval = self._config.interval
        try:
            if not by_interval:
                await self.poll_settled()
                return None
            started = monotonic()
            report = await self.poll()
            if not report.admitted:
                self._rest_until = monotonic() + (monotonic() - started) * _REST
            return min(interval, report.settles_in or interval)
        except Exception as error:
            return self._failed(error)

    def _failed(self, error: Exception) -> float:
        """Returns the seconds until the next try."""
        unexpected = not isinstance(error, TpfError)
        logs.error("poll.failed", **self._labels, error=error, exc_info=unexpected and error)
        return min(self._config.interval, 5 if isinstance(error, Outage) else 60)

    def _until_scheduled(self, by_itself: bool) -> float:
        if not by_itself or self._config.schedule is None:
            return 1e9
        from cronsim import CronSim

        now = datetime.now(ZoneInfo(self._config.timezone))
        return next(CronSim(self._config.schedule, now)).timestamp() - now.timestamp() + 0.01

    async def _watch(self, root: str) -> None:
        from tpf.workers.file_events import arrivals

        async for _ in arrivals(root, retry=min(self._config.interval, 5)):
            if (rest := self._rest_until - monotonic()) > 0:
                await asyncio.sleep(rest)
            self._wake.set()
