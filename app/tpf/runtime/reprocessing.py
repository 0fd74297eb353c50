"""Works out which inputs can run again, and what that may repeat outside."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from tpf.connectors.protocol import Store
from tpf.ingest.identity import decode_objects, encode_objects
from tpf.model.errors import NotReady, PermanentError, UsageError
from tpf.model.status import LIVE, Status
from tpf.model.text import storable
from tpf.runtime.key_names import keys_in
from tpf.runtime.originals import Originals
from tpf.runtime.registration import Registered, store_of
from tpf.store import accounts, reruns, sightings
from tpf.store.accounts import Account
from tpf.store.database import Database
from tpf.store.reruns import Rerun

_BATCH = 1000

Parts = list[tuple[UUID, list[str]]]
"""An input as the ledger knows it: identities, each with the keys that it was made from."""


@dataclass(slots=True)
class Proposal:
    reruns: list[Rerun] = field(default_factory=list)
    refused: list[tuple[str, str]] = field(default_factory=list)
    """Keys, each with the reason."""
    repeats: int = 0
    """Requests that may be sent again."""
    reused: int = 0
    """Requests whose recorded reply serves again."""
    uncounted: int = 0
    """Inputs that may repeat requests, with no history to count them from."""
    receivers: list[str] = field(default_factory=list)
    """The pipelines that are handed their items again."""

    @property
    def reaches_outside(self) -> bool:
        return bool(self.repeats or self.uncounted or self.receivers)


def propose(
    database: Database,
    pipeline: Registered,
    wanted: Sequence[Sequence[str]],
    since: datetime | None = None,
    before: datetime | None = None,
) -> Proposal:
    """Blocks, and changes nothing. Each of `wanted` has the spellings of one key or glob."""
    source = pipeline.plan.input.source
    if source is None:
        return _Survey(database, pipeline, None).propose(wanted, since, before)
    if source.provider == "stdio":
        raise UsageError("Standard input is new work every time. Give it to tpf run again.")
    with closing(store_of(pipeline.plan, source)) as store:
        return _Survey(database, pipeline, store).propose(wanted, since, before)


async def start(database: Database, pipeline: Registered, proposal: Proposal) -> list[UUID]:
    """Queues the reruns. One whose state has changed since moves to the refused."""
    started: list[UUID] = []
    for at in range(0, len(proposal.reruns), _BATCH):
        started += await database.run(reruns.start, pipeline.id, proposal.reruns[at : at + _BATCH])
    queued = set(started)
    proposal.refused += [
        (rerun.source_key, "It changed meanwhile. See tpf explain.")
        for rerun in proposal.reruns
        if rerun.execution_id not in queued
    ]
    proposal.reruns = [rerun for rerun in proposal.reruns if rerun.execution_id in queued]
    return started


class _Survey:
    def __init__(self, database: Database, pipeline: Registered, store: Store | None) -> None:
        self._database = database
        self._pipeline = pipeline
        self._store = store
        self._originals = Originals(pipeline.plan, store) if store else None
        self._proposal = Proposal()

    def propose(
        self, wanted: Sequence[Sequence[str]], since: datetime | None, before: datetime | None
    ) -> Proposal:
        chosen: dict[UUID, Account] = {}
        for names in wanted:
            found = self._matching(names)
            within = {
                account.identity: account
                for account in found
                if (since or account.admitted_at) <= account.admitted_at
                and (before is None or account.admitted_at < before)
            }
            if not within:
                dates = " in these dates" if found else ""
                reason = f"Nothing of that name was admitted{dates}. See tpf explain."
                self._proposal.refused.append((names[-1], reason))
            chosen |= within
        taken = self._check(sorted(chosen.values(), key=lambda account: account.execution_id))
        self._count(taken)
        return self._proposal

    def _matching(self, names: Sequence[str]) -> list[Account]:
        """A key that exists is never read as a glob."""
        store, database = self._store, self._database
        keys = [key for name in names for key in (keys_in(store, name) if store else [name])]
        for is_glob in (False, True):
            for key in map(storable, keys):
                asking = database.query(accounts.of_key, self._pipeline.id, key, is_glob=is_glob)
                if found := database.start(asking).result():
                    return found
        return []

    def _check(self, chosen: Sequence[Account]) -> list[Account]:
        parts, taken = self._parts(chosen), []
        keys = {a.identity: [key for _, each in parts[a.identity] for key in each] for a in chosen}
        every_key = list({key for each in keys.values() for key in each})
        seen = self._database.call(sightings.of_keys, self._pipeline.id, every_key)
        latest = {key for key, sighting in seen.items() if sighting.identity in keys}
        for account in chosen:
            own = keys[account.identity]
            later = [key for key in own if key in seen and seen[key].identity != account.identity]
            if later and latest.issuperset(later) and account.source_key in own:
                continue  # Its latest version was asked for too, and replaces its outputs.
            try:
                if later:
                    raise PermanentError(f"A later version of {later[0]} has taken its place.")
                objects = self._objects(account, parts[account.identity])
            except (PermanentError, NotReady) as error:
                self._proposal.refused.append((account.source_key, str(error)))
                continue
            taken.append(account)
            self._proposal.reruns.append(
                Rerun(*account[:2], account.generation, account.source_key, objects, own)
            )
        return taken

    def _parts(self, chosen: Sequence[Account]) -> dict[UUID, Parts]:
        parts: dict[UUID, Parts] = defaultdict(list)
        selection, database = self._pipeline.plan.config.input.selection, self._database
        lost = [account for account in chosen if not account.is_kept]
        if batches := [a.identity for a in lost if a.identity == a.execution_id]:
            asking = database.query(accounts.members, batches)
            for batch, identity, key in database.start(asking).result():
                parts[batch].append((identity, [key]))
        elif lost and selection is not None and selection.keys:
            bundles: dict[UUID, list[str]] = defaultdict(list)
            looking = database.query(accounts.keys_seen_as, [account.identity for account in lost])
            for identity, key in database.start(looking).result():
                bundles[identity].append(key)
            whole = len(set(selection.keys.values()))
            parts |= {id_: [(id_, keys)] for id_, keys in bundles.items() if len(keys) == whole}
        for account in chosen:
            keys = [version.key for version in decode_objects(account.objects or b"[]")]
            parts.setdefault(account.identity, [(account.identity, keys or [account.source_key])])
        return parts

    def _objects(self, account: Account, parts: Parts) -> bytes | None:
        """What the new run reads. Raises with the reason if there can be none."""
        if account.status in LIVE:
            raise PermanentError(f"It is {account.status}. Let it end, or cancel it first.")
        if account.is_publishing:
            raise PermanentError(
                f"It stopped while publishing. Run: tpf executions retry {account.execution_id}"
            )
        if account.status == Status.SUCCEEDED and account.has_chores:
            raise PermanentError("The work that follows its success is not done. See tpf explain.")
        if account.is_kept and account.objects is None:
            return None
        if self._originals is None:
            raise PermanentError("Its input was pruned with its history. Submit it again.")
        if account.objects is not None:
            return encode_objects([self._originals.of(v) for v in decode_objects(account.objects)])
        return encode_objects(sorted(v for part in parts for v in self._originals.known_as(*part)))

    def _count(self, taken: Sequence[Account]) -> None:
        proposal, steps, database = self._proposal, self._pipeline.plan.steps, self._database
        asking = database.query(reruns.requests, [account.execution_id for account in taken])
        made = database.start(asking).result()
        rules = {step.name: step.config.idempotency for step in steps if step.config.idempotency}
        lasting = {name for name, rule in rules.items() if rule.fields and rule.keep_for is None}
        for name in rules:
            requests, unanswered = made.get(name, (0, 0))
            proposal.repeats += unanswered if name in lasting else requests
            proposal.reused += requests - unanswered if name in lasting else 0
        for account in taken:
            # Only a success is sure to have a recorded reply for every request.
            safe = account.status == Status.SUCCEEDED and lasting == rules.keys()
            proposal.uncounted += bool(rules and not account.is_kept and not safe)
        if taken:
            proposal.receivers = sorted({each.pipeline for s in steps for each in s.handoffs})
