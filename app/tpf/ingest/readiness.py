"""Holds a new object back until its sender has finished with it."""

from collections.abc import Collection
from time import monotonic

from tpf.connectors.protocol import Entry, Store
from tpf.pipeline.config.sources import PollConfig


class Readiness:
    def __init__(self, store: Store, config: PollConfig) -> None:
        self._store = store
        self._config = config
        self._still_since: dict[str, tuple[str, float]] = {}
        self._markers: dict[str, Entry | None] = {}

    def begin_poll(self, keys: Collection[str]) -> None:
        """`keys` are those that are new; nothing is remembered of the others."""
        self._still_since = {k: seen for k, seen in self._still_since.items() if k in keys}
        self._markers = {}

    def settles_in(self, entry: Entry) -> float:
        """Seconds for which it must yet hold still. Only our own clock is trusted."""
        if not self._config.settle:
            return 0
        now = monotonic()
        fingerprint, since = self._still_since.get(entry.key, (None, now))
        if fingerprint != entry.fingerprint:
            self._still_since[entry.key], since = (entry.fingerprint, now), now
        return max(0, since + self._config.settle - now)

    def missing_marker(self, entry: Entry, seen_before: bool) -> str | None:
        """What the object waits for, if the source has a `doneFile`."""
        if (template := self._config.done_file) is None:
            return None
        folder, slash, name = entry.key.rpartition("/")
        key = folder + slash + template.replace("{key}", name)
        key = key.replace("{stem}", name.rpartition(".")[0] or name)
        if key not in self._markers:
            self._markers[key] = self._store.stat(key)
        if (marker := self._markers[key]) is None:
            return f"it waits for the marker {key}"
        if seen_before and marker.modified < entry.modified:
            return f"it waits for a new marker: {key} is older than this version"
        return None
