"""Makes a reserved round visible whatever its keys hold, and can be run again after any crash."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from tpf.connectors.protocol import KeyTaken, StagingGone, StagingSpoiled, Store, Version
from tpf.flow.spool import PAGE
from tpf.model.errors import NotReady, PermanentError, VersionGone
from tpf.publish.target import MANIFEST, Output, Publication, Target
from tpf.store import claims, publications
from tpf.store.database import Database
from tpf.store.publications import Holder


class NotStaged(Exception):
    """An output was spoiled, or lived only in an earlier run's memory: the steps must run again."""


class _Found(NamedTuple):
    version: Version
    checksum: str | None


def conflict(message: str) -> PermanentError:
    return PermanentError(message, code="OUTPUT_CONFLICT")


def batches(outputs: Sequence[Output]) -> Iterator[tuple[str, list[Output]]]:
    """Runs of outputs that one call to a store may commit; a manifest follows what it lists."""
    for (target, _), run in groupby(outputs, lambda o: (o.target, o.items == MANIFEST)):
        yield target, list(run)


def _look(store: Store, key: str, sizes: Sequence[int]) -> _Found | None:
    """What the key holds. It is hashed only if it has a size that could match."""
    try:
        if (entry := store.stat(key)) is None:
            return None
        version = store.identify(entry)
        if store.hashes:
            return _Found(version, version.etag)
        if version.size not in sizes:
            return _Found(version, None)
        digest = hashlib.sha256()
        for chunk in store.read(version):
            digest.update(chunk)
        return _Found(version, digest.hexdigest())
    except VersionGone:
        return _look(store, key, sizes)
    except NotReady as error:
        raise conflict(f"{store.address(key)} exists and cannot be compared: {error}") from None


class Delivery:
    """Blocks. Every write is conditional on what was seen while the claim still stood."""

    def __init__(
        self,
        database: Database,
        targets: Mapping[str, Target],
        publication: Publication,
        discard: Callable[[Iterable[Output]], None],
    ) -> None:
        self._database = database
        self._targets = targets
        self._publication = publication
        self._claim = publication.claim
        self._discard = discard

    def run(self, *, check_first: bool, done: frozenset[int] = frozenset()) -> None:
        """`done` has the positions that this process has made visible already."""
        outputs = self._publication.outputs
        lost: list[Output] = []
        try:
            if check_first and len(outputs) > 1:
                for page in outputs.pages():
                    self._judge(page)
            self._move_leftovers()
            for page in outputs.pages():
                for target, batch in batches([o for o in page if o.position not in done]):
                    if not (lost and batch[0].items == MANIFEST):
                        lost += self._commit(self._targets[target], batch)[:1]
            if lost:
                raise self._explain(lost)
        except (PermanentError, NotStaged):
            self._abandon(done)
            raise

    def _judge(self, page: Sequence[Output]) -> list[tuple[Output, _Found | None, Holder | None]]:
        """What is at each key, and whose it is if it must be kept. Raises on a conflict."""
        keys = [(output.target, output.staged.key) for output in page]
        displaced = self._database.call(publications.displaced_at, self._publication.round, keys)
        holders = {(holder.target, holder.key): holder for holder in displaced}
        judged = []
        for output, place in zip(page, keys, strict=True):
            target, holder = self._targets[output.target], holders.get(place)
            found = _look(target.store, place[1], (output.size, holder.size if holder else -1))
            if target.on_conflict == "overwrite" or not found or found.checksum == output.checksum:
                holder = None
            elif holder is None or holder.checksum != found.checksum:
                raise conflict(
                    f"{target.store.address(place[1])} already holds something that this source "
                    "did not publish. Move it away and retry, or change naming.keyTemplate."
                )
            judged.append((output, found, holder))
        return judged

    def _commit(self, target: Target, outputs: list[Output]) -> list[Output]:
        """Returns the outputs that are neither staged nor at their key, first those that someone
        may have collected."""
        store, lost = target.store, []
        for _ in range(5):
            judged = self._judge(outputs)
            self._database.call(claims.hold, self._claim)
            writes = []
            for output, found, holder in judged:
                if found is not None and found.checksum == output.checksum:
                    store.discard(output.staged)
                    continue
                if found is not None and holder is not None:
                    with suppress(KeyTaken, VersionGone):
                        store.copy(found.version, target.aside(holder.key, holder.round))
                writes.append((output, found.version if found else None))
            errors = store.commit([(output.staged, expected) for output, expected in writes])
            outputs = []
            for (output, _), error in zip(writes, errors, strict=True):
                if isinstance(error, KeyTaken):
                    outputs.append(output)
                    taken = error
                elif isinstance(error, StagingSpoiled):
                    lost.append(output._replace(staged=replace(output.staged, handle=None)))
                elif isinstance(error, StagingGone):
                    if not self._is_there(output):
                        lost.append(output)
                elif error is not None:
                    raise error
            if not outputs:
                return sorted(lost, key=lambda output: output.staged.handle is None)
        raise conflict(f"{store.address(outputs[0].staged.key)} cannot be written: {taken}")

    def _move_leftovers(self) -> None:
        after = ("", "")
        while page := self._database.call(
            publications.leftovers, self._publication.round, after, PAGE
        ):
            after = (page[-1].target, page[-1].key)
            seen = [
                (target, holder, _look(target.store, holder.key, (holder.size,)))
                for holder in page
                if (target := self._targets.get(holder.target))
            ]
            self._database.call(claims.hold, self._claim)
            for target, holder, found in seen:
                if found is not None and found.checksum == holder.checksum:
                    with suppress(VersionGone):
                        with suppress(KeyTaken):
                            target.store.copy(found.version, target.aside(holder.key, holder.round))
                        target.store.delete(found.version)

    def _is_there(self, output: Output) -> bool:
        try:
            found = _look(self._targets[output.target].store, output.staged.key, (output.size,))
        except PermanentError:
            return False
        return found is not None and found.checksum == output.checksum

    def _explain(self, lost: Sequence[Output]) -> Exception:
        staged = [output for output in lost if output.staged.handle is not None]
        if not staged:
            return NotStaged()
        address = self._targets[staged[0].target].store.address(staged[0].staged.key)
        return PermanentError(
            f"A worker stopped while it published {address}, and now neither the output nor its "
            "staging is there: someone may have collected it. Retry to deliver it again.",
            code="DELIVERY_UNKNOWN",
        )

    def _abandon(self, done: frozenset[int]) -> None:
        outputs = self._publication.outputs
        missing = [o.position for o in outputs if o.position not in done and not self._is_there(o)]
        self._database.call(publications.close_round, self._claim, self._publication.round, missing)
        self._discard(outputs)
