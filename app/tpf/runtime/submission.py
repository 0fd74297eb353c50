"""Admits values that callers hand to a pipeline, each once for its idempotency key."""

import json
from typing import NamedTuple
from uuid import UUID

from tpf.flow.bridges import in_thread
from tpf.flow.group_commit import GroupCommit
from tpf.model.errors import InvalidData, PermanentError
from tpf.model.text import describe, storable
from tpf.runtime.registration import Registered
from tpf.store import submissions
from tpf.store.admissions import Admission, Arrival, Verdict
from tpf.store.database import Database
from tpf.store.ids import derive_id, new_id

LONGEST_KEY = 255
_ON_THE_LOOP = 1 << 16


class Refused(PermanentError):
    """The value may be valid, but this pipeline or this key cannot take it."""

    code = "CONFLICT"


class Submitted(NamedTuple):
    execution_id: UUID
    duplicate: bool


class Submissions:
    def __init__(self, database: Database, pipeline: Registered) -> None:
        self._database = database
        self._pipeline = pipeline
        self._commit: GroupCommit[tuple[Arrival, UUID], Admission | None] = GroupCommit(self._admit)

    async def submit(self, body: bytes, key: str | None) -> Submitted:
        """`body` is JSON. Without a key, every call is new work."""
        plan = self._pipeline.plan
        if plan.input.source is not None:
            raise Refused(f'{plan.name} takes its input from "{plan.input.source_name}".')
        key = str(new_id()) if key is None else key
        if not 0 < len(key) <= LONGEST_KEY or storable(key) != key:
            raise InvalidData(f"An idempotency key is 1 to {LONGEST_KEY} characters of text.")
        small = len(body) <= _ON_THE_LOOP
        digest = self._check(body) if small else await in_thread(self._check, body)
        arrival = Arrival(derive_id(plan.name, "submitted", key), key, body=body)
        admission = await self._commit.submit((arrival, digest))
        if admission is None:
            raise Refused("This idempotency key was used for a different input. Use a new one.")
        assert admission.execution_id is not None
        return Submitted(admission.execution_id, admission.verdict is not Verdict.NEW)

    def _check(self, body: bytes) -> UUID:
        """Returns a digest that neither spacing nor the order of keys changes."""
        try:
            self._pipeline.plan.input.emits.parse(body)
            value = json.loads(body, parse_float=lambda digits: {"": digits})
            return derive_id(json.dumps(value, sort_keys=True))
        except InvalidData:
            raise
        except Exception as error:  # Users' validators may raise anything.
            raise InvalidData(describe(error)) from None

    async def _admit(self, batch: list[tuple[Arrival, UUID]]) -> list[Admission | None]:
        return await self._database.run(submissions.submit, self._pipeline.id, batch)
