"""Takes replies from outside, by any transport, and gives each one outcome that is counted."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

from tpf.flow.bridges import in_thread
from tpf.flow.group_commit import GroupCommit
from tpf.model.errors import InvalidData, PermanentError
from tpf.model.interaction import Reply
from tpf.model.text import describe
from tpf.pipeline.plan import AwaitPlan
from tpf.pipeline.shapes import load_json
from tpf.runtime.registration import Registered
from tpf.runtime.replies import reply_of, same_reply
from tpf.store import completions, dispatch
from tpf.store.completions import Asked
from tpf.store.database import Database
from tpf.telemetry import logs, metrics
from tpf.transports.tokens import Grant, Tokens, digest

MOST_REPLIES = 10_000
_ON_THE_LOOP = 20
_NO_STEP = {"pipeline": "", "step": "", "transport": ""}


class Verdict(StrEnum):
    COMPLETED = "COMPLETED"
    DUPLICATE = "DUPLICATE"
    LATE = "LATE"
    CONFLICT = "CONFLICT"
    INVALID = "INVALID"
    UNKNOWN = "UNKNOWN"
    FORGED = "FORGED"
    EXPIRED = "EXPIRED"
    UNAVAILABLE = "UNAVAILABLE"


class Receipt(NamedTuple):
    verdict: Verdict
    key: UUID | None = None
    detail: str | None = None


@dataclass(frozen=True, slots=True)
class _Step:
    shapes: AwaitPlan
    labels: dict[str, str]
    store: GroupCommit[list[tuple[Asked, Reply]], list[Verdict]]


@dataclass(slots=True)
class _Case:
    """One reply on its way to a verdict."""

    payload: Any = None
    key: UUID | None = None
    grant: Grant | None = None
    asked: Asked | None = None
    reply: Reply | None = None
    verdict: Verdict | None = None
    detail: str | None = None

    def end(self, verdict: Verdict, detail: str | None = None) -> "_Case":
        self.verdict, self.detail = verdict, detail
        return self


class Completions:
    def __init__(self, database: Database, pipelines: Sequence[Registered], tokens: Tokens) -> None:
        self._database = database
        self._tokens = tokens
        self._finding: GroupCommit[list[UUID], dict[UUID, Asked]] = GroupCommit(self._find, 200)
        self._noting: GroupCommit[list[tuple[int, str]], None] = GroupCommit(self._note, 200)
        self._steps: dict[int, _Step] = {}
        for pipeline in pipelines:
            for step in pipeline.plan.steps:
                if step.awaits and step.config.await_:
                    gate_id, kind = pipeline.gates[step.name], step.config.await_.transport.type
                    labels = {"pipeline": pipeline.plan.name, "step": step.name, "transport": kind}
                    store = GroupCommit(partial(self._store, gate_id), 200)
                    self._steps[gate_id] = _Step(step.awaits, labels, store)

    async def complete_message(self, message: bytes) -> list[Receipt]:
        """For consumers of queues: JSON text, in which every reply needs its resume token."""
        try:
            value = load_json(message)
            return await self.complete(value if isinstance(value, list) else [value], trusted=False)
        except InvalidData as error:
            metrics.count("await_completion_dropped", **_NO_STEP, reason="invalid")
            return [Receipt(Verdict.INVALID, None, str(error))]

    async def complete(self, entries: Sequence[Any], *, trusted: bool) -> list[Receipt]:
        """Takes what `load_json` gave. Only a `trusted` sender may leave out the resume token.

        Safe to repeat, so after an `Outage` the sender sends everything again.
        """
        if len(entries) > MOST_REPLIES:
            raise InvalidData(f"Send at most {MOST_REPLIES:,} replies at once.")
        cases = [self._authorize(entry, trusted) for entry in entries]
        open_cases = [case for case in cases if case.verdict is None]
        if keys := [case.key for case in open_cases if case.key]:
            found = await self._finding.submit(keys)
            by_gate: dict[int, list[_Case]] = {}
            for case in open_cases:
                if asked := self._match(case, found):
                    by_gate.setdefault(asked.gate_id, []).append(case)
            await asyncio.gather(*(self._answer(self._steps[g], c) for g, c in by_gate.items()))
        await self._count_dropped(cases)
        return [Receipt(c.verdict or Verdict.UNAVAILABLE, c.key, c.detail) for c in cases]

    def _authorize(self, entry: Any, trusted: bool) -> _Case:
        fields = entry if isinstance(entry, dict) else {}
        token, named = fields.get("resumeToken"), fields.get("interactionId")
        case = _Case(fields.get("responsePayload"))
        if token is not None or not trusted:
            case.grant = self._tokens.read(token) if isinstance(token, str) else None
            if case.grant is None:
                return case.end(Verdict.FORGED, "Send the request's resumeToken, unchanged.")
            case.key = case.grant.key
            if named is not None and str(named).lower() != str(case.key):
                return case.end(Verdict.FORGED, "The resumeToken is another interaction's.")
            if case.grant.expires < time.time():
                return case.end(Verdict.EXPIRED, "The resumeToken has expired.")
        else:
            try:
                case.key = UUID(named if isinstance(named, str) else "")
            except ValueError:
                return case.end(Verdict.INVALID, "Give an interactionId or a resumeToken.")
        if "responsePayload" not in fields:
            return case.end(Verdict.INVALID, "The reply has no responsePayload.")
        return case

    def _match(self, case: _Case, found: dict[UUID, Asked]) -> Asked | None:
        asked = found.get(case.key) if case.key else None
        if asked is None or (case.grant and case.grant.request_digest != digest(asked.request)):
            case.end(Verdict.UNKNOWN, "No such request was sent, or it is no longer kept.")
        elif asked.gate_id not in self._steps:
            case.end(Verdict.UNAVAILABLE, "This server has not loaded that request's await step.")
        else:
            case.asked = asked
        return case.asked

    async def _answer(self, step: _Step, cases: list[_Case]) -> None:
        if step.shapes.projector is None and len(cases) <= _ON_THE_LOOP:
            _validate(step, cases)
        else:
            await in_thread(_validate, step, cases)
        if valid := [(c, (c.asked, c.reply)) for c in cases if c.asked and c.reply]:
            verdicts = await step.store.submit([pair for _, pair in valid])
            for (case, _), verdict in zip(valid, verdicts, strict=True):
                conflict = verdict is Verdict.CONFLICT
                case.end(verdict, "A different reply came first, and stands." if conflict else None)

    async def _find(self, batch: list[list[UUID]]) -> list[dict[UUID, Asked]]:
        keys = [key for keys in batch for key in keys]
        return [await self._database.run(completions.find, keys)] * len(batch)

    async def _store(
        self, gate_id: int, batch: list[list[tuple[Asked, Reply]]]
    ) -> list[list[Verdict]]:
        step, pairs = self._steps[gate_id], [pair for pairs in batch for pair in pairs]
        late: dict[UUID, bool] = {}
        if fresh := [reply for asked, reply in pairs if not asked.answered]:
            settled = await self._database.run(dispatch.settle, gate_id, fresh)
            late = {stored.key: stored.late for stored in settled.stored}
            metrics.count("await_resume_released", settled.released, **step.labels)
        verdicts: list[Verdict | None] = []
        for asked, reply in pairs:
            is_late = None if asked.answered else late.pop(reply.key, None)
            verdicts.append(
                None if is_late is None else Verdict.LATE if is_late else Verdict.COMPLETED
            )
            if is_late is False and asked.early:
                metrics.count("await_completion_early_held", **step.labels)
        beaten = [reply.key for (_, reply), v in zip(pairs, verdicts, strict=True) if v is None]
        firsts = await self._database.run(completions.find, beaten) if beaten else {}

        def second(reply: Reply) -> Verdict:
            if (first := firsts.get(reply.key)) is None or not first.answered:
                return Verdict.UNAVAILABLE
            same = same_reply(step.shapes, first.reply, reply.payload)
            return Verdict.DUPLICATE if same else Verdict.CONFLICT

        final = iter([v or second(reply) for (_, reply), v in zip(pairs, verdicts, strict=True)])
        return [[next(final) for _ in each] for each in batch]

    async def _count_dropped(self, cases: Sequence[_Case]) -> None:
        kept = (None, Verdict.COMPLETED, Verdict.UNAVAILABLE)
        dropped = [(c.asked, str(c.verdict).lower()) for c in cases if c.verdict not in kept]
        if noted := [(asked.unit_id, reason) for asked, reason in dropped if asked]:
            await self._noting.submit(noted)
        tally = Counter((asked.gate_id if asked else 0, reason) for asked, reason in dropped)
        for (gate_id, reason), count in tally.items():
            labels = self._steps[gate_id].labels if gate_id else _NO_STEP
            metrics.count("await_completion_dropped", count, **labels, reason=reason)
            # Anyone can send a forged one, and must not be able to fill the log.
            if reason not in ("forged", "duplicate"):
                logs.warning("reply.dropped", **labels, reason=reason, count=count)

    async def _note(self, batch: list[list[tuple[int, str]]]) -> list[None]:
        await self._database.run(completions.note_dropped, [d for each in batch for d in each])
        return [None] * len(batch)


def _validate(step: _Step, cases: Sequence[_Case]) -> None:
    for case in cases:
        assert case.asked is not None
        try:
            case.reply = reply_of(step.shapes, case.asked, case.payload)
        except (PermanentError, ValueError, ArithmeticError) as error:
            case.end(Verdict.INVALID, describe(error))
        except Exception as error:
            logs.error("reply.failed", **step.labels, exc_info=error)
            case.end(Verdict.UNAVAILABLE, f"The pipeline's code raised {type(error).__name__}.")
