"""The filesystem store, on a real disk."""

import errno
import os
import shutil
import subprocess
import sys
from hashlib import sha256

import pytest

from tpf.connectors import registry
from tpf.connectors.contract import StoreContract, commit, entries, holds, pin, put, stage
from tpf.connectors.disk import reading, removal, staging, syscalls, writers
from tpf.connectors.protocol import Skipped, StagingGone
from tpf.model.errors import NotReady, Outage, PermanentError, VersionGone

linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells who writes a file")


def folder_store(root, prefix=""):
    return registry.open_store(
        "filesystem", {"root": root.name, "prefix": prefix}, {}, base=root.parent
    )


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def store(root):
    store = folder_store(root)
    yield store
    store.close()


def failing(code):
    def fail(*args, **options):
        raise OSError(code, os.strerror(code))

    return fail


class TestContract(StoreContract):
    @pytest.fixture(params=["renameat2", "link", "neither"])
    def open_store(self, root, request, monkeypatch):
        if request.param != "renameat2":
            monkeypatch.setattr(syscalls, "_renameat2", None)
        if request.param == "neither":
            monkeypatch.setattr(os, "link", failing(errno.EPERM))
        return lambda prefix, upload: folder_store(root, prefix)


def test_a_listing_says_why_it_skips_and_goes_on(root, store, tmp_path):
    (tmp_path / "secret").write_text("x")
    (root / "a.csv").write_text("a")
    (root / ".git").mkdir()
    (root / ".git/config").write_text("x")
    for name, to in {"out": tmp_path / "secret", "loop": ".", "alias": "a.csv", "no": "x"}.items():
        (root / name).symlink_to(to)
    (root / "self").symlink_to("self")
    os.mkfifo(root / "pipe")
    reasons = {found.key: found.reason for found in store.list() if isinstance(found, Skipped)}
    assert sorted(entries(store)) == ["a.csv", "alias"]
    assert holds(store, "alias", b"a")
    assert sorted(reasons) == [".git/", "loop", "no", "out", "pipe", "self"]
    assert "leaves the root" in reasons["out"]
    assert store.stat("out") is None


@linux
def test_a_name_that_is_not_utf8_is_skipped(root, store):
    (root / os.fsdecode(b"caf\xe9.csv")).write_text("x")
    assert list(store.list()) == [Skipped("caf\\xe9.csv", "Its name is not UTF-8. Rename it.")]


def test_an_unreadable_folder_or_file_holds_up_nothing_else(root, store, monkeypatch):
    for key in ("locked/a", "open/b", "locked.csv"):
        put(store, key, b"x")
    real = os.open  # Permissions do not stop root, who may be running the tests.
    monkeypatch.setattr(
        os,
        "open",
        lambda path, *rest: (failing(errno.EACCES) if "/locked" in path else real)(path, *rest),
    )
    assert Skipped("locked/", "The folder cannot be read: Permission denied.") in store.list()
    assert holds(store, "open/b", b"x")
    with pytest.raises(NotReady, match="Permission denied"):
        pin(store, "locked.csv")


def test_a_file_that_vanishes_during_a_listing_is_skipped(root, store):
    for name in "ab":
        (root / name).write_text("x")
    listing = store.list()
    other = {"a": "b", "b": "a"}[next(listing).key]
    (root / other).unlink()
    assert [(type(found), found.key) for found in listing] == [(Skipped, other)]


def test_a_missing_root_is_an_outage(root, store):
    version, staged = put(store, "a", b"x"), stage(store, "b", b"x")
    entry = store.stat("a")
    shutil.rmtree(root)
    for call in (
        lambda: list(store.list()),
        lambda: store.identify(entry),
        lambda: list(store.read(version)),
        lambda: store.copy(version, "c"),
        lambda: store.delete(version),
        lambda: store.probe(write=False),
    ):
        with pytest.raises(Outage, match="does not exist"):
            call()
    assert isinstance(commit(store, staged), Outage)


def test_staging_creates_the_root_and_a_probe_does_not(tmp_path):
    store = registry.open_store("filesystem", {"root": "new/out"}, {}, base=tmp_path)
    assert store.probe(write=True) == []
    assert os.listdir(tmp_path) == []
    put(store, "a", b"x")
    (tmp_path / "plain").touch()
    assert os.listdir(tmp_path / "new/out") == ["a"]
    assert (tmp_path / "new/out/a").stat().st_mode == (tmp_path / "plain").stat().st_mode


@linux
@pytest.mark.parametrize("size", [0, 10, 100_000])
@pytest.mark.parametrize("way", ["lease", "descriptors", "events"])
def test_a_stalled_writer_is_waited_for(root, store, monkeypatch, way, size):
    if way != "lease":
        monkeypatch.setattr(reading, "take_lease", lambda descriptor: None)
    monkeypatch.setattr(writers, "may_lease_any_file", lambda: way != "events")
    monkeypatch.setattr(writers, "_open_for_writing", own_writers if way == "descriptors" else list)
    assert entries(store) == {}
    with open(root / "a.csv", "wb", buffering=0) as file:
        file.write(b"x" * size)
        with pytest.raises(NotReady, match="open for writing"):
            pin(store, "a.csv")
        file.write(b"end")
    assert holds(store, "a.csv", b"x" * size + b"end")


def own_writers(scan=writers._open_for_writing):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "listdir", lambda path: [str(os.getpid())])
        return list(scan())


@linux
def test_a_writer_that_breaks_our_lease_does_not_kill_us(root):
    (root / "a").write_text("x")
    script = """
import os, sys
from tpf.connectors.disk.writers import take_lease
assert take_lease(os.open(sys.argv[1], os.O_RDONLY))
try:
    os.open(sys.argv[1], os.O_WRONLY | os.O_NONBLOCK)
except BlockingIOError:
    print("survived")
"""
    assert subprocess.check_output([sys.executable, "-c", script, root / "a"]) == b"survived\n"


def test_a_change_during_hashing_is_noticed(root, store, monkeypatch):
    (root / "a").write_bytes(b"x" * 200_000)
    os.utime(root / "a", (1, 1))
    real = os.read

    def read_then_change(descriptor, size):
        chunk = real(descriptor, size)
        if size == 1 << 20:
            (root / "a").write_bytes(b"y" * 200_000)
        return chunk

    monkeypatch.setattr(os, "read", read_then_change)
    with pytest.raises(NotReady, match="changing"):
        pin(store, "a")


def test_a_correction_at_the_same_size_and_time_is_another_version(root, store):
    first, entry = put(store, "a", b"10.00"), store.stat("a")
    before = (root / "a").stat()
    while (root / "a").stat().st_ctime_ns == before.st_ctime_ns:
        (root / "a").write_bytes(b"99.00")
        os.utime(root / "a", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert store.stat("a").fingerprint != entry.fingerprint
    assert pin(store, "a").etag == sha256(b"99.00").hexdigest()
    with pytest.raises(VersionGone):
        next(store.read(first))


@pytest.mark.parametrize("size", [0, 1, (1 << 20) - 1, 1 << 20, (1 << 20) + 1, 2 << 20])
def test_a_file_that_grew_by_a_byte_is_another_version(root, store, size):
    version = put(store, "a", b"x" * size)
    assert holds(store, "a", b"x" * size)
    (root / "a").write_bytes(b"x" * (size + 1))
    with pytest.raises(VersionGone):
        list(store.read(version))


@pytest.mark.parametrize(
    "key", ["../x", "a/../../x", "/x", "a//x", "a/", "", "a\0", "é" * 128, ".tpf-x", "\udc80"]
)
def test_an_impossible_key_is_refused_before_anything_is_written(root, store, key):
    with pytest.raises(PermanentError, match="cannot be used"):
        stage(store, key, b"x")
    assert os.listdir(root) == []


def test_a_linked_folder_does_not_lead_out_of_the_root(root, store, tmp_path):
    (tmp_path / "outside").mkdir()
    (root / "link").symlink_to(tmp_path / "outside")
    assert "leaves the root" in str(commit(store, stage(store, "link/new/x", b"x")))
    with pytest.raises(PermanentError, match="leaves the root"):
        store.copy(put(store, "a", b"x"), "link/x")
    assert os.listdir(tmp_path / "outside") == []


@pytest.mark.parametrize("key", ["folder", "folder/file/below"])
def test_a_file_and_a_folder_cannot_share_a_name(store, key):
    put(store, "folder/file", b"x")
    assert commit(store, stage(store, key, b"y")).code == "OUTPUT_CONFLICT"
    assert holds(store, "folder/file", b"x")


@pytest.mark.parametrize("size", [1, 100_000])
def test_a_full_disk_is_an_outage_and_leaves_nothing(root, store, monkeypatch, size):
    monkeypatch.setattr(staging, "write_all", failing(errno.ENOSPC))
    upload = store.stage("deep/a", "worker", None, print)

    def write():
        upload.write(b"x" * size)
        store.persist([upload.finish({})])

    with pytest.raises(Outage, match=f"{root} is full"):
        write()
    upload.abort()
    assert os.listdir(root) == []


def test_discarded_staging_makes_no_folder(root, store):
    staged = stage(store, "deep/a", b"x")
    store.discard(staged)
    assert isinstance(commit(store, staged), StagingGone)
    assert os.listdir(root) == []


def test_files_are_flushed_before_a_commit_and_folders_after(root, store, monkeypatch):
    flushed = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.append(os.fstat(descriptor).st_ino))
    staged = stage(store, "a/b/c", b"x")
    assert flushed == [(root / name).stat().st_ino for name in (staged.handle, "")]
    flushed.clear()
    assert commit(store, staged) is None
    assert sorted(flushed) == sorted((root / name).stat().st_ino for name in ("", "a", "a/b"))


def test_an_archive_is_as_private_as_its_source_and_nothing_else_stays(root, store):
    version = put(store, "a", b"x")
    (root / "a").chmod(0o600)
    store.copy(version, "archive/a")
    store.delete(version)
    assert (root / "archive/a").stat().st_mode & 0o777 == 0o600
    assert os.listdir(root) == ["archive"]


class Crash(BaseException):
    pass


@pytest.mark.parametrize("crash", [False, True])
def test_a_version_that_lands_in_the_middle_of_a_delete_survives(root, store, monkeypatch, crash):
    version = put(store, "in/a", b"one")

    def land_then_rename(source, target):
        monkeypatch.undo()
        (root / "in/a").write_bytes(b"two")
        syscalls.rename_new(source, target)
        if crash:
            raise Crash

    monkeypatch.setattr(removal, "rename_new", land_then_rename)
    with pytest.raises(Crash if crash else VersionGone):
        store.delete(version)
    if crash:
        entries(folder_store(root))
    assert os.listdir(root / "in") == ["a"]
    assert (root / "in/a").read_bytes() == b"two"
