"""After a success, hands the kept items to optional branches and checkpoint observers."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from tpf.flow.scope import Kept
from tpf.links.branches import count_handed
from tpf.model.claim import Claim
from tpf.model.errors import RetryAfter, TpfError
from tpf.pipeline.handoffs import KEPT, deferred
from tpf.pipeline.plan import Plan
from tpf.store import checkpoints, chores, handoffs
from tpf.store.chores import Chore
from tpf.store.database import Database, Tx
from tpf.store.handoffs import Handed

HAND_OVER = "hand-over"
"""A chore's payload is `[generation, kind, step, position]`: the last item that was handed over."""
PAGE = 1000


class Handover:
    def __init__(self, database: Database, plan: Plan, pipeline_id: int) -> None:
        self._database = database
        self._name = plan.name
        self._pipeline_id = pipeline_id
        self._steps = {KEPT + step.name: step for step in plan.steps}

    async def begin(self, tx: Tx, succeeded: list[UUID]) -> None:
        subjects = [
            (execution_id, json.dumps([generation, KEPT, -1, 0]).encode())
            for execution_id, generation in await checkpoints.generations(tx, succeeded)
        ]
        await chores.add(tx, self._pipeline_id, HAND_OVER, subjects)

    async def refuse_rerun(self, tx: Tx, claim: Claim) -> None:
        """Another run may order the items differently, so it must not replace half of them."""
        if claim.reopened and await checkpoints.has_chore(tx, claim.id, HAND_OVER):
            raise RetryAfter(1, "The items of its last run are still being handed over.")

    def __call__(self, batch: Sequence[Chore]) -> list[Exception | None]:
        """Takes a page of each. The chore for the rest is written along with the admissions."""
        errors: dict[int, Exception] = {}
        waiting = list(batch)
        while waiting:
            starts: list[Any] = [
                (c.execution_id, *json.loads(c.payload or b"")[1:]) for c in waiting
            ]
            pages = self._database.call(checkpoints.pages, starts, KEPT, PAGE)
            taken, waiting = waiting[: len(pages)], waiting[len(pages) :]
            items: dict[tuple[str, str], list[Handed]] = defaultdict(list)
            done, rest = [], []
            for chore, (page, is_last) in zip(taken, pages, strict=True):
                generation = json.loads(chore.payload or b"")[0]
                try:
                    found = [
                        pair for kept in page for pair in self._handed(chore, generation, kept)
                    ]
                except Exception as error:
                    errors[chore.id] = error
                    continue
                for receiver, handed in found:
                    items[receiver, handed.step].append(handed)
                done.append(chore.id)
                if not is_last:
                    rest.append(
                        (chore.execution_id, json.dumps([generation, *page[-1][:3]]).encode())
                    )
            self._database.call(self._commit, items, done, rest)
            for (receiver, step), each in items.items():
                count_handed(self._name, step, receiver, len(each))
        return [errors.get(chore.id) for chore in batch]

    def _handed(self, chore: Chore, generation: int, kept: Kept) -> list[tuple[str, Handed]]:
        if (step := self._steps.get(kept.kind)) is None:
            raise TpfError(
                f"Execution {chore.execution_id} has items to hand over from the step "
                f'"{kept.kind.removeprefix(KEPT)}", which is gone. Give the step its name back.'
            )
        if not (receivers := deferred(step)):
            return []
        assert chore.execution_id is not None
        place = (chore.execution_id, step.name, kept.position, kept.origin)
        item, encode = step.gives.decode(kept.payload), step.gives.encode_for
        return [
            (to.pipeline, Handed(*place, to.policy, encode(item, tagged=to.tagged), generation))
            for to in receivers
        ]

    async def _commit(
        self,
        tx: Tx,
        items: dict[tuple[str, str], list[Handed]],
        done: list[int],
        rest: list[tuple[UUID | None, bytes]],
    ) -> None:
        # Once a chore is done, its execution may be reprocessed and keep other items.
        await chores.hold(tx, done)
        by_receiver: dict[str, list[Handed]] = defaultdict(list)
        for (receiver, _), handed in items.items():
            by_receiver[receiver] += handed
        await handoffs.admit(tx, by_receiver)
        await chores.settle(tx, done, [])
        await chores.add(tx, self._pipeline_id, HAND_OVER, rest)
