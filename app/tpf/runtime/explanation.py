"""Answers "what happened to this key?", whether or not it was ever admitted."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import Any
from uuid import UUID

from tpf.connectors.protocol import Entry, Skipped, Store
from tpf.flow.bridges import in_thread
from tpf.ingest.entrances import Rehearsal
from tpf.ingest.identity import decode_objects
from tpf.ingest.listing import OWN_OUTPUT
from tpf.model.errors import NotReady, Outage, TpfError, UsageError
from tpf.model.status import Status
from tpf.model.text import storable
from tpf.runtime.archives import archive_of, narrowed
from tpf.runtime.execution_story import PAUSED, story, when
from tpf.runtime.intake import bind_ingest
from tpf.runtime.key_names import keys_in
from tpf.runtime.registration import Registered, store_of
from tpf.store import accounts, sightings
from tpf.store.accounts import BASELINE, Account
from tpf.store.admissions import Verdict
from tpf.store.database import Database

_NEARBY = 1000


@dataclass(slots=True)
class Explanation:
    key: str
    state: str
    lines: list[str] = field(default_factory=list)
    execution_id: UUID | None = None
    status: str | None = None
    source_key: str | None = None

    def as_json(self) -> dict[str, Any]:
        return {
            "key": self.key,
            "state": self.state,
            "lines": self.lines,
            "executionId": self.execution_id and str(self.execution_id),
            "status": self.status,
            "sourceKey": self.source_key,
        }


async def explain(database: Database, pipeline: Registered, names: Sequence[str]) -> Explanation:
    """`names` are spellings of one key. The first of which anything is known is explained."""
    if not names[-1]:
        raise UsageError("The key is empty.")

    def work() -> Explanation:
        with ExitStack() as stack:
            return _Inquiry(database, pipeline, stack).about([storable(name) for name in names])

    return await in_thread(work)


class _Inquiry:
    """Blocks, and changes nothing."""

    def __init__(self, database: Database, pipeline: Registered, stack: ExitStack) -> None:
        self._database = database
        self._pipeline = pipeline
        self._plan = plan = pipeline.plan
        self._source = source = plan.input.source
        is_listed = source is not None and source.provider != "stdio"
        self._ingest = bind_ingest(database, pipeline) if is_listed else None
        if self._ingest is not None:
            stack.callback(self._ingest.store.close)
        self._outage: str | None = None

        @cache
        def target(name: str) -> Store:
            return stack.enter_context(closing(store_of(plan, plan.config.publish[name])))

        self._target = target
        self._targets = [name for name, t in plan.config.publish.items() if t.kind == "object"]

    def about(self, names: Sequence[str]) -> Explanation:
        for name in names:
            keys = keys_in(self._ingest.store, name) if self._ingest else [name]
            found = next(filter(None, map(self._input, keys)), None)
            if found is None or found.state == "EXCLUDED":
                found = self._output(name) or found
            if found is not None:
                break
        else:
            found = Explanation(names[-1], "UNKNOWN", ["No input or output has had this key."])
            if self._ingest is not None and self._outage is None:
                store = self._ingest.store
                found.lines.append(f"There is no such object in {store.address(store.prefix)}")
        if self._outage is not None:
            found.lines.append(f"The source could not be looked at: {self._outage}")
        return found

    def _output(self, name: str) -> Explanation | None:
        for target in self._targets:
            for key in keys_in(self._target(target), name):
                if row := self._database.call(accounts.holder, self._pipeline.id, target, key):
                    verb = "is being published" if row["is_pending"] else "was published"
                    line = (
                        f'It {verb} to the target "{target}" from {row["owner"]}, '
                        f"by execution {row['execution_id']}."
                    )
                    return Explanation(
                        key, "OUTPUT", [line], row["execution_id"], source_key=row["owner"]
                    )
        return None

    def _input(self, key: str) -> Explanation | None:
        call, pipeline_id = self._database.call, self._pipeline.id
        entry, rehearsal = self._look_up(key), Rehearsal()
        found = self._unadmitted(entry, rehearsal) if entry else None
        versions = call(accounts.of_key, pipeline_id, key)
        seen = call(sightings.of_keys, pipeline_id, [key]).get(key)
        is_duplicate = bool(seen and seen.duplicates)
        identity = seen.identity if seen else None
        if key in rehearsal.verdicts and rehearsal.verdicts[key].verdict is Verdict.DUPLICATE:
            is_duplicate, identity = True, rehearsal.identities[key]
        current = call(accounts.of_identities, [identity]) if identity else versions[-1:]
        if not current:
            return found
        account = current[0]
        if found is not None and found.state != "EXCLUDED":
            ran = f"is execution {account.execution_id}: {account.status}"
            past = "is in the baseline" if account.status == BASELINE else ran
            found.lines.append(f"The version before it {past}.")
            return found
        told = self._admitted(key, account, is_duplicate)
        if found is not None:
            told.lines.append(f"A new version would not be admitted. {found.lines[0]}")
        elif entry is None and seen is not None and self._ingest and self._outage is None:
            told.lines.append(self._whereabouts(key, account))
        if others := sum(version.identity != account.identity for version in versions):
            told.lines.append(f"Other versions of this key that were admitted: {others:,}.")
        return told

    def _look_up(self, key: str) -> Entry | Skipped | None:
        if self._ingest is None or self._source is None or self._outage is not None:
            return None
        try:
            if entry := self._ingest.store.stat(key):
                return entry
            # Only a listing says why a link or a special file is no object.
            with closing(narrowed(self._plan, self._source, key)) as store:
                nearby = islice(store.list(), _NEARBY if store.hashes else 0)
                return next((each for each in nearby if each.key == key), None)
        except Outage as error:
            self._outage = str(error)
        except NotReady as error:
            return Skipped(key, str(error))
        except TpfError:  # No object can have such a key.
            pass
        return None

    def _unadmitted(self, entry: Entry | Skipped, rehearsal: Rehearsal) -> Explanation | None:
        """What keeps the object out, if the ledger does not have it as it is now."""
        assert self._ingest is not None
        assert self._source is not None
        key, prefix, poll = entry.key, self._ingest.store.prefix, self._source.poll
        if isinstance(entry, Skipped):
            return Explanation(key, "EXCLUDED", [f"It is skipped: {entry.reason}"])
        reason = self._ingest.filter.why_not(entry)
        if not key.startswith(prefix) and not key.startswith(self._source.after.prefix or prefix):
            reason = f"it is not below the source's prefix, {prefix}"
        if reason is None:
            report = self._ingest.look_at(entry, rehearsal)
            reason = OWN_OUTPUT if key in report.own_outputs else report.skipped.get(key)
        if reason is not None:
            return Explanation(key, "EXCLUDED", [f"It is left out: {reason}."])
        if key in report.held:
            return Explanation(key, "NOT_READY", [f"It is not ready: {_clause(report.held[key])}."])
        verdict = rehearsal.verdicts[key].verdict if key in rehearsal.verdicts else None
        if verdict not in (Verdict.NEW, Verdict.RETURNED):
            return None
        if poll.settle and 0 <= (age := time.time() - entry.modified) < poll.settle:
            line = (
                f"It may still be being written: it changed {age:.0f} s ago, "
                f"and must hold still for {poll.settle:g} s."
            )
            return Explanation(key, "NOT_READY", [line])
        what = "new" if verdict is Verdict.NEW else "an earlier version that has come back"
        return Explanation(key, "READY", [f"It is {what}, and waits for a poll.", *self._polling()])

    def _polling(self) -> list[str]:
        assert self._source is not None
        poll = self._source.poll
        activity = self._database.call(accounts.activity, self._pipeline.id)
        last = f"The last poll was on {when(activity.polled_at)}." if activity.polled_at else None
        lines = [last or "The source has never been polled. Start tpf serve, or use tpf run."]
        if activity.poll_error:
            lines.append(f"Polling fails: {activity.poll_error}")
        if activity.paused:
            lines.append(PAUSED)
        if not poll.enabled or self._plan.config.orchestration.engine != "tpf":
            lines.append("tpf serve does not poll this source by itself; tpf run does.")
        elif poll.schedule:
            lines.append(f'tpf serve polls on the schedule "{poll.schedule}", in {poll.timezone}.')
        if poll.max_files is not None:
            lines.append(f"A poll admits at most {poll.max_files:,}, oldest first (maxFiles).")
        return lines

    def _admitted(self, key: str, account: Account, is_duplicate: bool) -> Explanation:
        found = Explanation(key, account.status, source_key=account.source_key)
        if account.status != BASELINE:
            found.execution_id, found.status = account.execution_id, account.status
            if is_duplicate and self._source is not None:
                found.state = "DUPLICATE"
                found.lines.append(
                    f"It is a duplicate of {account.source_key}, execution {account.execution_id}: "
                    f"they agree in {', '.join(self._source.identity.fields)}. Of that original:"
                )
            elif key != account.source_key:
                found.lines.append(f"It is part of the input {account.source_key}.")
        found.lines += self._database.call(story, self._pipeline, account, self._address)
        return found

    def _address(self, target: str, key: str) -> str:
        if target in self._targets:
            return self._target(target).address(key)
        config = self._plan.config.publish.get(target)
        return f"rows to the table {config.table}" if config else f'{key} to "{target}"'

    def _whereabouts(self, key: str, account: Account) -> str:
        assert self._ingest is not None
        assert self._source is not None
        store, succeeded = self._ingest.store, account.status == Status.SUCCEEDED
        if archive := archive_of(self._plan, self._source, store):
            with suppress(TpfError):
                admitted = [v for v in decode_objects(account.objects or b"[]") if v.key == key]
                copies = [archive.copy_of(admitted[0])] if admitted else archive.copies(key)
                if copies and copies[0]:
                    return f"It was archived as {store.address(copies[0].key)}"
        if succeeded and self._source.after.strategy == "delete":
            return "It is no longer in the source: after.strategy is delete."
        return "It is no longer in the source."


def _clause(reason: str) -> str:
    return reason[:1].lower() + reason[1:].removesuffix(".") if reason[1:2].islower() else reason
