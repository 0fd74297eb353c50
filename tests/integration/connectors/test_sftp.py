"""What is particular to SFTP."""

import asyncio
import hashlib
import os
import socket
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import asyncssh
import pytest

from tests.support.machine import free_port, wait_until
from tests.support.remote import DATA, pinned, staged_in
from tpf.connectors.protocol import Entry, KeyTaken
from tpf.connectors.sftp_session import CHUNK_BYTES
from tpf.model.errors import NotReady, Outage, PermanentError, VersionGone


def other_key():
    return asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode().strip()


def answers(store):
    with suppress(Outage):
        return store.stat("absent") is None
    return False


def refusing(error):
    def refuse(real, *args):
        raise error("Refused")

    return refuse


def test_a_private_key_with_a_passphrase_logs_in(sftp, tmp_path, monkeypatch):
    sftp.user_key.write_private_key(tmp_path / "id", "pkcs8-pem", "the phrase")
    config = {"passwordFile": None, "privateKeyFile": str(tmp_path / "id"), "passphraseEnv": "P"}
    monkeypatch.setenv("P", "the phrase")
    assert sftp.open(**config).probe(write=True) == []
    monkeypatch.setenv("P", "another phrase")
    with pytest.raises(Outage, match="Cannot use the private key"):
        sftp.open(**config).stat("a")


def test_a_wrong_password_is_tried_once_and_not_shown(sftp, monkeypatch):
    monkeypatch.setenv("PASSWORD", secret := "wrong-" + "horse")
    with pytest.raises(Outage, match=r'^[^\n]*refused the credentials of "tpf"\.$') as caught:
        sftp.open(passwordFile=None, passwordEnv="PASSWORD").stat("a")
    assert secret not in "".join(traceback.format_exception(caught.value))
    assert sftp.passwords_seen == [secret]


def test_the_users_own_ssh_folder_is_not_used(sftp, tmp_path, monkeypatch):
    (tmp_path / ".ssh").mkdir()
    sftp.user_key.write_private_key(tmp_path / ".ssh" / "id_ed25519")
    (tmp_path / ".ssh" / "config").write_text("ConnectTimeout nonsense\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PASSWORD", "wrong")
    with pytest.raises(Outage, match="refused the credentials"):
        sftp.open(passwordFile=None, passwordEnv="PASSWORD").stat("a")


@pytest.mark.parametrize("case", ["changed", "changed in file", "unknown", "empty file"])
def test_an_untrusted_host_gets_no_password(sftp, tmp_path, case):
    lines = {
        "changed in file": f"[127.0.0.1]:{sftp.config['port']} {other_key()}\n",
        "unknown": f"elsewhere.invalid {sftp.config['hostKey']}\n",
    }
    (tmp_path / "hosts").write_text(lines.get(case, ""))
    from_file = {"hostKey": None, "knownHostsFile": str(tmp_path / "hosts")}
    store = sftp.open(**{"hostKey": other_key()} if case == "changed" else from_file)
    with pytest.raises(Outage, match=r"^[^\n]*unknown or changed host key[^\n]*$"):
        store.stat("a")
    assert sftp.passwords_seen == []


def test_a_host_is_trusted_by_file_or_by_one_of_several_keys(sftp, tmp_path):
    key = sftp.config["hostKey"]
    (tmp_path / "hosts").write_text(f"[127.0.0.1]:{sftp.config['port']} {key}\n")
    assert sftp.open(hostKey=None, knownHostsFile=str(tmp_path / "hosts")).stat("a") is None
    assert sftp.open(hostKey=f"{other_key()}\n{key}").stat("a") is None


def test_a_closed_port_and_a_mute_one_are_outages(sftp):
    with pytest.raises(Outage, match="unreachable: Connection refused"):
        sftp.open(port=free_port()).stat("a")
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(Outage, match="not answer"):
        sftp.open(port=mute.getsockname()[1], timeout=0.2).stat("a")


@pytest.mark.parametrize("call", ["stat", "read", "write", "rename"])
def test_a_silent_server_meets_the_deadline_and_is_called_again(sftp, call):
    def work(key):
        assert b"".join(store.read(pinned(store, "a"))) == b"1"
        if error := store.commit([(staged_in(store, key), None)])[0]:
            raise error

    sftp.put("a", b"1")
    store = sftp.open(timeout=1)
    sftp.overrides[call] = lambda real, *args: asyncio.Event().wait()
    with pytest.raises(Outage, match="did not answer within 1 s"):
        work("b")
    sftp.overrides.clear()
    work("c")
    assert sftp.get("c") == DATA


def test_threads_share_one_login_also_after_a_hang_up(sftp):
    sftp.put("a", b"1")
    store = sftp.open()
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(store.stat, "a" * 8))
    sftp.hang_up()
    wait_until(lambda: answers(store))
    assert len(sftp.passwords_seen) == 2


def test_a_rewrite_within_the_files_own_second_is_not_missed(sftp, monkeypatch):
    def rewrite(seconds):
        (sftp.folder / "a").write_bytes(b"new")
        os.utime(sftp.folder / "a", (entry.modified, entry.modified))

    sftp.put("a", b"old")
    store = sftp.open()
    entry = store.stat("a")
    clock = SimpleNamespace(time=lambda: entry.modified + 0.2, sleep=rewrite)
    monkeypatch.setattr("tpf.connectors.sftp_source.time", clock)
    assert store.identify(entry).etag == hashlib.sha256(b"new").hexdigest()


@pytest.mark.parametrize("other", [b"new", b"old and more", b"o"])
def test_other_content_under_the_same_time_is_neither_read_nor_deleted(sftp, other):
    sftp.put("a", b"old")
    store = sftp.open()
    version = pinned(store, "a")
    (sftp.folder / "a").write_bytes(other)
    os.utime(sftp.folder / "a", (version.modified, version.modified))
    with pytest.raises(VersionGone):
        next(store.read(version))
    with pytest.raises(VersionGone):
        store.delete(version)
    assert sftp.get("a") == other


def test_a_version_that_lands_as_the_old_one_is_deleted_survives(sftp):
    def land_first(real, *paths):
        sftp.overrides.clear()
        sftp.put("a", b"new")
        return real(*paths)

    sftp.put("a", b"old")
    store = sftp.open()
    sftp.overrides["rename"] = land_first
    with pytest.raises(VersionGone):
        store.delete(pinned(store, "a"))
    assert (sftp.keys(), sftp.get("a")) == (["a"], b"new")


@pytest.mark.parametrize("landed", [None, b"new"])
def test_a_delete_that_was_cut_off_is_finished_or_undone_by_a_listing(sftp, landed):
    def then_fail(real, *paths):
        if landed:
            sftp.put("a", landed)
        real(*paths)
        raise asyncssh.SFTPFailure("Cut off")

    sftp.put("a", b"old")
    store = sftp.open()
    version = pinned(store, "a")
    sftp.overrides["rename"] = then_fail
    with pytest.raises(Outage):
        store.delete(version)
    sftp.overrides.clear()
    list(store.list())
    assert {key: sftp.get(key) for key in sftp.keys()} == ({"a": landed} if landed else {})  # noqa: SIM118


def test_a_file_with_the_longest_name_can_be_deleted(sftp):
    sftp.put("n" * 255, b"1")
    store = sftp.open()
    store.delete(pinned(store, "n" * 255))
    assert sftp.keys() == []


def test_a_copy_clears_what_an_earlier_try_left(sftp):
    sftp.put("a", b"1")
    store = sftp.open()
    sftp.overrides |= dict.fromkeys(["rename", "remove"], refusing(asyncssh.SFTPFailure))
    with pytest.raises(Outage):
        store.copy(pinned(store, "a"), "done/a-1")
    assert (len(sftp.keys()), len(list(store.list()))) == (2, 1)
    sftp.overrides.clear()
    store.copy(pinned(store, "a"), "done/a-2")
    assert os.listdir(sftp.folder / "done") == ["a-2"]


@pytest.mark.parametrize(("root", "prefix"), [(".", "files/in/"), ("files", "in/")])
def test_a_root_may_be_relative_to_the_login_folder(sftp, root, prefix):
    store = sftp.open({"root": root, "prefix": prefix})
    assert store.commit([(staged_in(store, f"{prefix}a"), None)]) == [None]
    assert [entry.key for entry in store.list()] == [f"{prefix}a"]
    assert sftp.get("in/a") == DATA


def test_an_upload_that_lost_its_connection_fails_alone(sftp):
    store = sftp.open()
    cut = store.stage("a", "worker", None, print)
    cut.write(bytes(CHUNK_BYTES))
    sftp.hang_up()
    wait_until(lambda: answers(store))
    with pytest.raises(Outage):
        cut.finish({})
    cut.abort()
    assert (sftp.keys(), len(sftp.passwords_seen)) == ([], 2)


def test_odd_entries_are_skipped_with_their_reason(sftp):
    sftp.put("a", b"1")
    sftp.put(os.fsdecode(b"caf\xe9"), b"1")
    (sftp.folder / "inside").symlink_to("a")
    (sftp.folder / "outside").symlink_to("../password")
    (sftp.folder / "folder").mkdir()
    (sftp.folder / "folder" / "loop").symlink_to(".")
    os.mkfifo(sftp.folder / "pipe")
    found = {e.key: e.size if isinstance(e, Entry) else e.reason for e in sftp.open().list()}
    assert found == {
        "a": 1,
        "inside": 1,
        "caf?": "Its name is not UTF-8.",
        "outside": "It is a link that leaves the root.",
        "folder/loop": "It is not a regular file.",
        "pipe": "It is not a regular file.",
    }


def test_an_unreadable_file_waits(sftp):
    sftp.put("a", b"1")
    sftp.overrides["open"] = refusing(asyncssh.SFTPPermissionDenied)
    with pytest.raises(NotReady, match="cannot be read"):
        pinned(sftp.open(), "a")


def test_a_missing_root_is_an_outage_and_not_a_missing_file(sftp):
    sftp.put("a", b"1")
    version, store = pinned(sftp.open(), "a"), sftp.open({"root": "/absent"})
    for call in (store.list, lambda: store.read(version), lambda: [store.delete(version)]):
        with pytest.raises(Outage, match=r"Check location\.root"):
            list(call())


@pytest.mark.parametrize("key", ["../x", "/x", "a/../../x", "a//b"])
def test_a_key_cannot_leave_the_root(sftp, key):
    with pytest.raises(PermanentError):
        staged_in(sftp.open(), key)


def test_a_server_without_openssh_extensions_still_takes_output(sftp):
    sftp.overrides |= dict.fromkeys(["fsync", "posix_rename"], refusing(asyncssh.SFTPOpUnsupported))
    sftp.put("a", b"old")
    store = sftp.open()
    assert store.commit([(staged_in(store, "a"), pinned(store, "a"))]) == [None]
    assert (sftp.keys(), sftp.get("a")) == (["a"], DATA)


def test_a_server_that_renames_over_files_is_reported_and_not_let_to(sftp):
    sftp.overrides["rename"] = lambda real, *paths: real.__self__.posix_rename(*paths)
    sftp.put("a", b"theirs")
    store = sftp.open()
    assert "renames over files" in store.probe(write=True)[0]
    assert isinstance(store.commit([(staged_in(store, "a"), None)])[0], KeyTaken)
    assert sftp.get("a") == b"theirs"


def test_a_full_disk_is_an_outage(sftp):
    sftp.overrides["write"] = refusing(asyncssh.SFTPFailure)
    with pytest.raises(Outage, match="refused to write"):
        staged_in(sftp.open(), "a")
