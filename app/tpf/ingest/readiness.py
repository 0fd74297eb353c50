"""Holds a new object back until its sender has finished with it."""

from collections.abc import Collection
from time import monotonic

from tpf.connectors.protocol import Entry, Store
from tpf.ingest.markers import Markers
from tpf.model.errors import NotReady, PermanentError
from tpf.pipeline.config.sources import PollConfig

_COPY_SECONDS = 60
"""A marker may be this much older than a first version, as when a whole folder is copied."""


class Readiness:
    def __init__(self, store: Store, config: PollConfig) -> None:
        self._store = store
        self._settle = config.settle
        self._markers = Markers(config.done_file, store.prefix) if config.done_file else None
        self._still_since: dict[str, tuple[str, float]] = {}
        self._found: dict[str, Entry | None] = {}

    def begin_poll(self, keys: Collection[str]) -> None:
        """`keys` are those that are new; nothing is remembered of the others."""
        self._still_since = {k: seen for k, seen in self._still_since.items() if k in keys}
        self._found = {}

    def still_for(self, entry: Entry) -> float:
        """Seconds for which it has been seen unchanged. Only our own clock is trusted."""
        if not self._settle:
            return 0
        now = monotonic()
        fingerprint, since = self._still_since.get(entry.key, (None, now))
        if fingerprint != entry.fingerprint:
            self._still_since[entry.key], since = (entry.fingerprint, now), now
        return now - since

    def missing_marker(self, entry: Entry, seen_before: bool) -> str | None:
        """What the object waits for, if the source has a `doneFile`."""
        if self._markers is None:
            return None
        keys, stale = self._markers.of(entry.key), None
        for key in keys:
            try:
                if key not in self._found:
                    self._found[key] = self._store.stat(key)
            except (NotReady, PermanentError) as error:
                return f"its marker cannot be read: {error}"
            if (marker := self._found[key]) is not None:
                if marker.modified >= entry.modified - (0 if seen_before else _COPY_SECONDS):
                    return None
                stale = stale or key
        if stale:
            return f"it waits for a new marker: {stale} is older than this version"
        return f"it waits for the marker {' or '.join(keys)}"
