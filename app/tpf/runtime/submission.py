"""Admits values that callers hand to a pipeline, each once for its idempotency key."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from time import monotonic
from typing import NamedTuple
from uuid import UUID

from tpf.flow.bridges import in_thread
from tpf.flow.group_commit import GroupCommit
from tpf.model.backoff import backoff
from tpf.model.errors import InvalidData, Outage, PermanentError, RetryAfter, TpfError
from tpf.model.text import describe, storable
from tpf.runtime.registration import Registered
from tpf.store import backlog
from tpf.store.admissions import Arrival, Verdict
from tpf.store.backlog import Answer, Offer
from tpf.store.database import Database
from tpf.store.ids import derive_id, new_id
from tpf.telemetry import metrics

LONGEST_KEY = 255
LARGEST_INPUT = 16 << 20
LONGEST_BLOCK = 60
"""In seconds, for a single value. A stream waits for room as long as it takes."""
_ON_THE_LOOP = 1 << 16

Value = tuple[bytes | TpfError, str | None]
"""JSON, or why there is none; and the idempotency key."""


class Refused(PermanentError):
    """The value may be valid, but this pipeline or this key cannot take it."""

    code = "CONFLICT"


class BacklogFull(RetryAfter):
    code = "BACKLOG_FULL"


class Submitted(NamedTuple):
    execution_id: UUID
    duplicate: bool


class Submissions:
    def __init__(self, database: Database, pipeline: Registered) -> None:
        self._database = database
        self._pipeline = pipeline
        self._backlog = pipeline.plan.config.input.backlog
        self._commit: GroupCommit[Offer, Answer] = GroupCommit(self._admit)

    def check_takes_values(self) -> None:
        plan = self._pipeline.plan
        if plan.input.source is not None:
            raise Refused(f'{plan.name} takes its input from "{plan.input.source_name}".')

    async def submit(self, body: bytes, key: str | None) -> Submitted:
        """`body` is JSON. Without a key, every call is new work."""
        self.check_takes_values()
        [[(_, answer)]] = [each async for each in self.submit_all([(body, key)], patient=False)]
        if isinstance(answer, TpfError):
            raise answer
        return answer

    async def submit_all(
        self, values: Sequence[Value], *, patient: bool = True
    ) -> AsyncIterator[list[tuple[int, Submitted | TpfError]]]:
        """Answers once for each value, by its index, as soon as it can. If `patient`, it waits
        out outages."""
        size = sum(len(body) for body, _ in values if isinstance(body, bytes))
        small = size <= _ON_THE_LOOP
        checked = self._offers(values) if small else await in_thread(self._offers, values)
        waiting = {n: each for n, each in enumerate(checked) if not isinstance(each, TpfError)}
        answers: list[tuple[int, Submitted | TpfError]] = [
            (n, each) for n, each in enumerate(checked) if isinstance(each, TpfError)
        ]
        deadline, fruitless = monotonic() + LONGEST_BLOCK, 0
        while True:
            found = await self._commit.submit_all(list(waiting.values()))
            blocks = self._backlog.overflow == "block" and (patient or monotonic() < deadline)
            for n, each in zip(list(waiting), found, strict=True):
                if not ((blocks and each == "full") or (patient and isinstance(each, Outage))):
                    answers.append((n, self._answer(waiting.pop(n), each)))
            fruitless = 0 if answers else fruitless + 1
            if answers:
                yield sorted(answers, key=lambda answer: answer[0])
            if not waiting:
                return
            answers = []
            await asyncio.sleep(backoff(0.05, fruitless, 0.5))

    def _answer(self, offer: Offer, found: Answer | Exception) -> Submitted | TpfError:
        if isinstance(found, Exception):
            raise found
        if found == "full":
            full = f"{self._backlog.limit:,} inputs are waiting to start (input.backlog.limit)."
            return BacklogFull(1, f"{full} Send this one again later.")
        if found == "conflict":
            return Refused("This idempotency key was used for a different input. Use a new one.")
        assert found.execution_id is not None
        # With no key, only our own second try after an outage can find it stored.
        return Submitted(found.execution_id, found.verdict is not Verdict.NEW and bool(offer[1]))

    def _offers(self, values: Sequence[Value]) -> list[Offer | TpfError]:
        offers: list[Offer | TpfError] = []
        for body, key in values:
            try:
                offers.append(body if isinstance(body, TpfError) else self._offer(body, key))
            except InvalidData as error:
                offers.append(InvalidData(storable(str(error)), code=error.code))
            except Exception as error:  # Users' validators may raise anything.
                offers.append(InvalidData(describe(error)))
        return offers

    def _offer(self, body: bytes, key: str | None) -> Offer:
        if len(body) > LARGEST_INPUT:
            raise InvalidData(
                f"An input may be at most {LARGEST_INPUT >> 20} MiB.", code="TOO_LARGE"
            )
        if key is not None and (not 0 < len(key) <= LONGEST_KEY or storable(key) != key):
            raise InvalidData(f"An idempotency key is 1 to {LONGEST_KEY} characters of text.")
        plan = self._pipeline.plan
        plan.input.emits.parse(body)
        if key is None:
            identity = new_id()
            return Arrival(identity, str(identity), body=body), None
        # Neither spacing nor the order of keys changes the digest.
        value = json.loads(body, parse_float=lambda digits: {"": digits})
        digest = derive_id(json.dumps(value, sort_keys=True))
        return Arrival(derive_id(plan.name, "submitted", key), key, body=body), digest

    async def _admit(self, batch: list[Offer]) -> list[Answer]:
        limit, drops = self._backlog.limit, self._backlog.overflow == "dropOldest"
        answers, dropped = await self._database.run(
            backlog.offer, self._pipeline.id, batch, limit, drops
        )
        name = self._pipeline.plan.name
        metrics.count("executions_ended", dropped, pipeline=name, status="CANCELLED")
        return answers
