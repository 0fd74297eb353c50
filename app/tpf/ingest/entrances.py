"""What a poll does with the objects that are ready: admits them, marks them, or only says."""

from collections.abc import Callable, Sequence
from uuid import UUID

from tpf.store import admissions
from tpf.store.admissions import Admission, Arrival, Verdict
from tpf.store.database import Tx

Join = Callable[[UUID, Sequence[Arrival]], Arrival]


class Entrance:
    starts_work = True
    """Whether what it admits will run."""

    async def admit(
        self, tx: Tx, pipeline_id: int, arrivals: Sequence[Arrival], clear: bool
    ) -> list[Admission]:
        return await admissions.admit(tx, pipeline_id, arrivals, clear=clear)

    async def admit_together(
        self, tx: Tx, pipeline_id: int, members: Sequence[Arrival], join: Join, clear: bool
    ) -> list[Admission]:
        return await admissions.admit_together(tx, pipeline_id, members, join, clear=clear)


class Baseline(Entrance):
    """Enters what is new in the ledger, and runs, archives and deletes nothing."""

    starts_work = False

    def __init__(self) -> None:
        self.marked = 0

    async def admit(
        self, tx: Tx, pipeline_id: int, arrivals: Sequence[Arrival], clear: bool
    ) -> list[Admission]:
        answers = await admissions.admit(tx, pipeline_id, arrivals, baseline=True)
        for arrival, answer in zip(arrivals, answers, strict=True):
            self.marked += len(arrival.sightings) * (answer.verdict is Verdict.NEW)
        # With no execution to show for them, a batch's poll goes on to its last page.
        return [Admission(answer.verdict, None) for answer in answers]

    async def admit_together(
        self, tx: Tx, pipeline_id: int, members: Sequence[Arrival], join: Join, clear: bool
    ) -> list[Admission]:
        return await self.admit(tx, pipeline_id, members, clear)


class Rehearsal(Entrance):
    """Admits and undoes it, so its verdicts are the real ones."""

    starts_work = False

    def __init__(self) -> None:
        self.verdicts: dict[str, Admission] = {}
        self.identities: dict[str, UUID] = {}
        """Both by key."""
        self._first_key: dict[UUID, str] = {}

    async def admit(
        self, tx: Tx, pipeline_id: int, arrivals: Sequence[Arrival], clear: bool
    ) -> list[Admission]:
        async with admissions.undone(tx):
            return self._noted(arrivals, await super().admit(tx, pipeline_id, arrivals, clear))

    async def admit_together(
        self, tx: Tx, pipeline_id: int, members: Sequence[Arrival], join: Join, clear: bool
    ) -> list[Admission]:
        async with admissions.undone(tx):
            answers = await super().admit_together(tx, pipeline_id, members, join, clear)
        return self._noted(members, answers)

    def _noted(self, arrivals: Sequence[Arrival], answers: list[Admission]) -> list[Admission]:
        for index, (identity, source_key, _, _, sightings) in enumerate(arrivals):
            # The ledger has forgotten this poll's earlier batches.
            repeated = self._first_key.setdefault(identity, source_key) != source_key
            if repeated and answers[index].verdict is Verdict.NEW:
                answers[index] = Admission(Verdict.DUPLICATE, None)
            for key, _, _ in sightings:
                self.verdicts[key], self.identities[key] = answers[index], identity
        return answers
