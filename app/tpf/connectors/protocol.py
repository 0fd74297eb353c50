"""What the engine needs from a provider of stored objects.

Calls block, and come from many threads at once. A key is an opaque string, whole within its
container, prefix included. Any call raises `Outage` when the store as a whole cannot serve it
(unreachable, missing root or bucket, refused credentials, full), with one line and no secret.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from tpf.model.errors import TpfError

STAGING_PREFIX = ".tpf-"
"""Starts the name of every temporary file of ours."""


class Entry(NamedTuple):
    """An object as a listing shows it."""

    key: str
    size: int
    modified: float
    fingerprint: str
    """Differs whenever the object may have been written, also with the same bytes."""
    etag: str | None = None
    version: str | None = None


class Skipped(NamedTuple):
    """Something in a listing that cannot be an input, and why."""

    key: str
    reason: str


class Version(NamedTuple):
    """One version of an object: enough to read exactly it, or to learn that it is gone."""

    key: str
    size: int
    modified: float
    etag: str
    """The SHA-256 of the content in hex where `Store.hashes`; else the store's change token."""
    version: str | None = None


@dataclass(slots=True)
class Staged:
    """A complete object that is not visible yet."""

    key: str
    handle: str | None
    """Lets any process commit or discard it, once persisted. None if only this process can."""
    data: bytes | None = None
    """What a store has yet to write."""
    content_type: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    key_is_fixed: bool = False
    """True if it cannot be committed under another key than it was staged for."""


class KeyTaken(TpfError):
    """The key does not hold what a conditional write expected."""


class StagingGone(TpfError):
    """The staged object is no longer there: it was committed or discarded."""


class StagingSpoiled(StagingGone):
    """The store has lost part of it. It never became visible, so it may be made again."""


class Upload(Protocol):
    """An object being written. Nothing but `Store.commit` makes it visible."""

    def write(self, data: bytes) -> None:
        """Appends. Blocks while the memory budget is used up."""

    def finish(self, metadata: Mapping[str, str]) -> Staged: ...

    def abort(self) -> None:
        """Removes whatever was written, as far as the store allows. Never raises."""


class Store(Protocol):
    """One container (a folder, a bucket) of one provider, as a source and as a target."""

    provider: str
    container: str
    """The bucket, or the root folder."""
    prefix: str
    """The configured prefix of keys: empty, or as the user wrote it."""
    hashes: bool
    """True on file systems: etags are content hashes, and files must settle before admission."""

    def address(self, key: str) -> str:
        """How a person finds the object: a path or a URL, with no secret."""

    def list(self) -> Iterator[Entry | Skipped]:
        """Streams everything below the prefix, in any order, with no request per object."""

    def stat(self, key: str) -> Entry | None: ...

    def identify(self, entry: Entry) -> Version:
        """Pins a listed object. Raises `NotReady` with the reason, or `VersionGone`."""

    def read(self, version: Version) -> Iterator[bytes]:
        """Streams the raw bytes. Raises `VersionGone` before it ends if they are not this
        version's, and never yields more than `version.size` bytes."""

    def copy(self, version: Version, to: str) -> None:
        """Durably copies this version to a free key. Raises `VersionGone` or `KeyTaken`."""

    def delete(self, version: Version) -> None:
        """Deletes the object only if it still is this version; else raises `VersionGone`."""

    def stage(
        self, key: str, tag: str, content_type: str | None, record: Callable[[str], None]
    ) -> Upload:
        """Starts an object. `tag` names the worker. Staging that `sweep` could not find by its
        tag alone is first described to `record`, which stores the note durably."""

    def persist(self, staged: Sequence[Staged]) -> None:
        """Makes finished staging survive a power cut, in one go. It comes before `commit`."""

    def commit(self, writes: Sequence[tuple[Staged, Version | None]]) -> Sequence[Exception | None]:
        """Makes each staged object visible, whole and durable at `staged.key`, if that key holds
        the given version (None: nothing). Answers for each: None, `KeyTaken` (the staging is
        kept), `StagingGone` (checked first), or another error. A successor passes a `Staged`
        rebuilt from key, handle, content type and metadata."""

    def discard(self, staged: Staged) -> None:
        """Destroys staging, if it is still there."""

    def sweep(self, tag: str, notes: Sequence[str], keep: Collection[str]) -> None:
        """Destroys what was staged under `tag` and what the notes describe, except the handles in
        `keep`, among which may be other stores'."""

    def probe(self, *, write: bool) -> Sequence[str]:
        """Tries the store as a source or as a target, and returns warnings."""

    def close(self) -> None: ...
