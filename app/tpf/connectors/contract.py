"""The tests that every provider must pass.

Subclass `StoreContract` under a name that pytest collects, and give it one fixture:

    class TestMine(StoreContract):
        @pytest.fixture
        def open_store(self, new_bucket):
            return lambda prefix, upload: registry.open_store(
                "mine", {"bucket": new_bucket, "prefix": prefix}, {}, base=Path(), upload=upload
            )

Each call opens another store on one container, which exists and starts each test empty.
"""

import random
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from tpf.connectors.protocol import Entry, KeyTaken, Staged, StagingGone, Store, Version
from tpf.connectors.upload_options import MIB, UploadOptions
from tpf.model.errors import VersionGone

Opener = Callable[[str, UploadOptions], Store]
PART = 5 * MIB
SMALL = b"id,amount\n1,10.00\n"
LARGE = random.Random(0).randbytes(PART + 1000)
"""More than one part."""
AWKWARD_KEYS = ["a b.csv", "a+b.csv", "a%2Bb.csv", "d=1/[x]#?.csv", "ü/€&<'>.csv", "*.csv"]

both_sizes = pytest.mark.parametrize("data", [SMALL, LARGE], ids=["small", "large"])


def stage(
    store: Store, key: str, data: bytes, tag: str = "worker", notes: list[str] | None = None
) -> Staged:
    upload = store.stage(key, tag, "text/csv", ([] if notes is None else notes).append)
    upload.write(data[:7])
    upload.write(data[7:])
    staged = upload.finish({"rows": "1"})
    store.persist([staged])
    return staged


def pin(store: Store, key: str) -> Version:
    entry = store.stat(key)
    assert entry is not None, f"{key} is missing"
    return store.identify(entry)


def put(store: Store, key: str, data: bytes) -> Version:
    """Writes an object, over whatever is there."""
    expected = pin(store, key) if store.stat(key) else None
    assert commit(store, stage(store, key, data), expected) is None
    return pin(store, key)


def commit(store: Store, staged: Staged, expected: Version | None = None) -> Exception | None:
    (outcome,) = store.commit([(staged, expected)])
    return outcome


def holds(store: Store, key: str, data: bytes) -> bool:
    """A plain comparison would make pytest print megabytes when it fails."""
    return b"".join(store.read(pin(store, key))) == data


def entries(store: Store) -> dict[str, Entry]:
    return {entry.key: entry for entry in store.list() if isinstance(entry, Entry)}


def inherited(staged: Staged) -> Staged:
    """What a successor has."""
    return Staged(staged.key, staged.handle, None, staged.content_type, staged.metadata)


class StoreContract:
    @pytest.fixture
    def opened(self, open_store: Opener) -> Iterator[Callable[[str], Store]]:
        stores: list[Store] = []

        def opened(prefix: str) -> Store:
            stores.append(open_store(prefix, UploadOptions(part_size_bytes=PART)))
            return stores[-1]

        yield opened
        for store in stores:
            store.close()

    @pytest.fixture
    def store(self, opened: Callable[[str], Store]) -> Store:
        return opened("")

    @pytest.fixture
    def successor(self, opened: Callable[[str], Store]) -> Store:
        return opened("")

    def test_probes_find_nothing_wrong_and_leave_nothing(self, store: Store) -> None:
        assert not store.probe(write=False)
        assert not store.probe(write=True)
        assert entries(store) == {}
        assert store.stat("missing.csv") is None

    @pytest.mark.parametrize("data", [b"", SMALL, LARGE], ids=["empty", "small", "large"])
    def test_only_a_commit_makes_an_object_visible(self, store: Store, data: bytes) -> None:
        staged = stage(store, "out/a.csv", data)
        assert store.stat("out/a.csv") is None
        assert entries(store) == {}
        assert commit(store, staged) is None
        (entry,) = entries(store).values()
        version = store.identify(entry)
        assert (version.key, version.size) == ("out/a.csv", len(data))
        assert sha256(b"".join(store.read(version))).digest() == sha256(data).digest()
        assert version.etag == pin(store, "out/a.csv").etag
        assert not store.hashes or version.etag == sha256(data).hexdigest()

    def test_keys_are_opaque(self, store: Store) -> None:
        for key in AWKWARD_KEYS:
            put(store, key, key.encode())
        listed = entries(store)
        assert sorted(listed) == sorted(AWKWARD_KEYS)
        for key, entry in listed.items():
            version = store.identify(entry)
            store.copy(version, f"archive/{key}")
            store.delete(version)
            assert holds(store, f"archive/{key}", key.encode())
        assert sorted(entries(store)) == sorted(f"archive/{key}" for key in AWKWARD_KEYS)

    def test_a_listing_has_whole_keys_below_the_prefix(
        self, store: Store, opened: Callable[[str], Store]
    ) -> None:
        for key in ("in/a.csv", "in/deep/er/b.csv", "inner/c.csv", "d.csv"):
            put(store, key, SMALL)
        assert sorted(entries(opened("in/"))) == ["in/a.csv", "in/deep/er/b.csv"]
        assert entries(opened("nothing/")) == {}

    def test_a_fingerprint_changes_only_with_a_write(self, store: Store) -> None:
        put(store, "a.csv", b"one")
        first = entries(store)["a.csv"].fingerprint
        assert entries(store)["a.csv"].fingerprint == first
        put(store, "a.csv", b"other")
        assert entries(store)["a.csv"].fingerprint != first

    @pytest.mark.parametrize("later", [b"two", b"one and more", b"o"])
    def test_a_read_never_gives_a_later_version(self, store: Store, later: bytes) -> None:
        version = put(store, "a.csv", b"one")
        put(store, "a.csv", later)
        got = bytearray()
        try:
            for chunk in store.read(version):
                got += chunk
        except VersionGone:
            assert len(got) <= version.size
        else:
            assert got == b"one"

    def test_a_deleted_version_is_gone(self, store: Store) -> None:
        version = put(store, "a.csv", SMALL)
        store.delete(version)
        assert store.stat("a.csv") is None
        with pytest.raises(VersionGone):
            list(store.read(version))
        with pytest.raises(VersionGone):
            store.copy(version, "b.csv")
        with pytest.raises(VersionGone):
            store.delete(version)
        assert entries(store) == {}

    def test_a_later_version_survives_archiving(self, store: Store) -> None:
        version = put(store, "a.csv", b"one")
        store.copy(version, "archive/a.csv")
        put(store, "a.csv", b"two")
        with pytest.raises(VersionGone):
            store.delete(version)
        assert holds(store, "a.csv", b"two")
        assert holds(store, "archive/a.csv", b"one")

    def test_a_copy_is_never_of_a_later_version(self, store: Store) -> None:
        version = put(store, "a.csv", b"one")
        put(store, "a.csv", b"two")
        try:
            store.copy(version, "b.csv")
        except VersionGone:
            assert store.stat("b.csv") is None
        else:
            assert holds(store, "b.csv", b"one")

    def test_a_copy_overwrites_nothing(self, store: Store) -> None:
        version = put(store, "a.csv", b"one")
        put(store, "b.csv", b"two")
        with pytest.raises(KeyTaken):
            store.copy(version, "b.csv")
        assert holds(store, "b.csv", b"two")

    @both_sizes
    def test_a_commit_replaces_only_what_it_expects(self, store: Store, data: bytes) -> None:
        stale = put(store, "a.csv", b"one")
        current = put(store, "a.csv", b"two")
        staged = stage(store, "a.csv", data)
        assert isinstance(commit(store, staged), KeyTaken)
        assert isinstance(commit(store, staged, stale), KeyTaken)
        assert holds(store, "a.csv", b"two")
        assert commit(store, staged, current) is None
        assert holds(store, "a.csv", data)

    def test_expecting_a_deleted_version_writes_nothing(self, store: Store) -> None:
        version = put(store, "a.csv", b"one")
        store.delete(version)
        assert isinstance(commit(store, stage(store, "a.csv", b"two"), version), KeyTaken)
        assert store.stat("a.csv") is None

    def test_a_batch_answers_for_each_write(self, store: Store) -> None:
        put(store, "1/7.csv", b"taken")
        keys = [f"{number % 3}/{number}.csv" for number in range(20)]
        staged = [stage(store, key, key.encode()) for key in keys]
        store.persist(staged)
        outcomes = store.commit([(one, None) for one in staged])
        assert [type(outcome) for outcome in outcomes if outcome] == [KeyTaken]
        assert isinstance(outcomes[7], KeyTaken)
        assert sorted(entries(store)) == sorted(keys)
        assert holds(store, "1/19.csv", b"1/19.csv")

    def test_threads_share_a_store(self, store: Store) -> None:
        keys = [f"folder/{number}.csv" for number in range(8)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda key: put(store, key, key.encode()), keys))
            assert all(pool.map(lambda key: holds(store, key, key.encode()), keys))

    @both_sizes
    def test_the_key_may_change_unless_it_is_fixed(self, store: Store, data: bytes) -> None:
        staged = stage(store, "a.csv", data)
        if not staged.key_is_fixed:
            staged.key = "moved/b.csv"
        assert commit(store, staged) is None
        assert list(entries(store)) == [staged.key]

    @both_sizes
    def test_an_abort_leaves_nothing(self, store: Store, data: bytes) -> None:
        upload = store.stage("a.csv", "worker", None, lambda note: None)
        upload.write(data)
        upload.abort()
        upload.abort()
        assert entries(store) == {}

    def test_a_successor_commits_once(self, store: Store, successor: Store) -> None:
        staged = stage(store, "a.csv", LARGE)
        assert commit(successor, inherited(staged)) is None
        assert holds(store, "a.csv", LARGE)
        assert isinstance(commit(store, staged), StagingGone)
        store.delete(pin(store, "a.csv"))
        assert isinstance(commit(store, staged), StagingGone)
        assert entries(store) == {}

    def test_discarded_staging_cannot_be_committed(self, store: Store, successor: Store) -> None:
        staged = stage(store, "a.csv", LARGE)
        successor.discard(inherited(staged))
        successor.discard(inherited(staged))
        assert isinstance(commit(store, staged), StagingGone)
        assert entries(store) == {}

    def test_a_sweep_destroys_only_what_the_dead_worker_left(
        self, store: Store, successor: Store
    ) -> None:
        notes: list[str] = []
        left = stage(store, "a.csv", LARGE, "w1", notes)
        kept = stage(store, "b.csv", LARGE, "w1", notes)
        alive = stage(store, "c.csv", LARGE, "w12")
        assert kept.handle is not None
        successor.sweep("w1", notes, {kept.handle})
        outcomes = store.commit([(left, None), (kept, None), (alive, None)])
        assert [type(outcome) for outcome in outcomes] == [StagingGone, type(None), type(None)]
        successor.sweep("w1", notes, ())
        assert sorted(entries(store)) == ["b.csv", "c.csv"]
