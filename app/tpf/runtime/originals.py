"""Finds an admitted object again: at its key, in the archive, or as a retained copy."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from uuid import UUID

from tpf.connectors.protocol import Store, Version
from tpf.ingest.identity import Identity
from tpf.model.errors import PermanentError, VersionGone
from tpf.payloads.repository import Repository
from tpf.pipeline.plan import Plan
from tpf.runtime.archives import archive_of

_COPIES_TRIED = 3


class Originals:
    """Blocks. Raises `PermanentError` or `NotReady` with the reason why one cannot be read."""

    def __init__(self, plan: Plan, store: Store) -> None:
        source = plan.input.source
        assert source is not None
        self._store = store
        self._archive = archive_of(plan, source, store)
        self._repository = Repository(plan) if source.payload.retain else None
        name = plan.input.source_name or ""
        self._identity = Identity(plan.name, name, store, source.identity.fields)

    def of(self, admitted: Version) -> Version:
        if (now := self._present(admitted.key)) is not None:
            if now.etag != admitted.etag:
                raise _changed(admitted.key)
            return admitted._replace(version=now.version)
        if self._archive is not None and self._archive.copy_of(admitted):
            return admitted
        if self._repository is not None:
            with suppress(VersionGone):
                deque(self._repository.retained(self._store, admitted), maxlen=0)
                return admitted
        raise self._gone(admitted.key)

    def known_as(self, identity: UUID, keys: Sequence[str]) -> Sequence[Version]:
        """For an input of which only the ledger is left."""
        for versions in product(*map(self._candidates, keys)):
            if self._identity.of(*versions) == identity:
                return [self.of(version) for version in versions]
        raise _changed(" or ".join(keys))

    def _present(self, key: str) -> Version | None:
        with suppress(VersionGone):
            if (entry := self._store.stat(key)) is not None:
                return self._store.identify(entry)
        return None

    def _candidates(self, key: str) -> list[Version]:
        if (now := self._present(key)) is not None:
            return [now]
        copies = self._archive.copies(key)[:_COPIES_TRIED] if self._archive else []
        if not (found := list(filter(None, (self._present(copy.key) for copy in copies)))):
            raise self._gone(key)
        return [copy._replace(key=key, version=None) for copy in found]

    def _gone(self, key: str) -> PermanentError:
        place = "the source or its archive" if self._archive else "the source"
        return PermanentError(f"{key} is no longer in {place}. Put it back first.")


def _changed(key: str) -> PermanentError:
    return PermanentError(
        f"{key} is not the version that was admitted. What is there now runs when a poll admits it."
    )
