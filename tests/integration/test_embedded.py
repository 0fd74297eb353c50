"""The embedded Postgres, with real processes as its users."""

import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import asyncpg
import psutil
import pytest

from tests.support.machine import wait_until
from tests.support.postgres import remove_embedded_data, sql
from tpf.model.errors import UsageError
from tpf.settings import Settings
from tpf.store import embedded, embedded_cluster

AWKWARD = "a 'long' $path, \"quoted\" é " + "x" * 120
USER = """
import os, pwd, sys
from pathlib import Path
from tpf.settings import Settings
from tpf.store import embedded, embedded_cluster

if len(sys.argv) > 2:  # Root becomes an ordinary user, who may not reach root's packages.
    embedded_cluster._site_packages = lambda: Path(sys.argv[2])
    os.setuid(pwd.getpwnam("nobody").pw_uid)
with embedded.database_url(Settings(state_dir=Path(sys.argv[1]))) as url:
    print(url, flush=True)
    sys.stdin.read()
"""
only_root = pytest.mark.skipif(os.geteuid() != 0, reason="concerns root's data")


class Users:
    def __init__(self, folder, arguments):
        self.folder, self._arguments, self.started = folder, arguments, []

    def join(self, name):
        command = [sys.executable, "-c", USER, self.folder / name / ".tpf", *self._arguments]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.started.append(subprocess.Popen(command, text=True, **pipes))
        return self.started[-1]


def url_of(user):
    url = user.stdout.readline().strip()
    assert url, user.communicate()[1]
    return url


def leave(user):
    assert user.communicate() == ("", "")
    assert user.returncode == 0


def server_of(url):
    return psutil.Process(int(sql(url, "SELECT pg_read_file('postmaster.pid')")[0][0].split()[0]))


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def kept(url):
    with suppress(OSError, asyncpg.PostgresError, asyncpg.InterfaceError):
        return sql(url, "SELECT value FROM kept")[0][0]


@pytest.fixture(params=["ordinary user", pytest.param("root", marks=only_root)])
def users(request):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        users = Users(Path(name), [])
        if os.geteuid() == 0 and request.param != "root":
            embedded_cluster.SYSTEM_FOLDER.mkdir(mode=0o711, exist_ok=True)
            users = Users(Path(name), [embedded_cluster._system_programs().parents[2]])
            os.chown(name, pwd.getpwnam("nobody").pw_uid, -1)
        yield users
        for user in users.started:
            if user.returncode is None:
                user.communicate()
        remove_embedded_data(users.folder)


def test_users_share_one_server_until_the_last_leaves_and_a_move_keeps_its_data(users):
    first, *others = [users.join(AWKWARD) for _ in range(3)]
    (url,) = {url_of(user) for user in (first, *others)}
    sql(url, "CREATE TABLE kept AS SELECT 7 AS value")
    names = ["fsync", "synchronous_commit", "max_connections", "listen_addresses"]
    assert [sql(url, f"SHOW {name}")[0][0] for name in names] == ["on", "on", "200", ""]
    server = server_of(url)
    for user in others:
        leave(user)
    assert server_of(url) == server
    leave(first)
    wait_until(lambda: has_ended(server))

    (users.folder / AWKWARD).rename(users.folder / "moved")
    assert kept(url_of(users.join("moved"))) == 7


def test_a_killed_server_comes_back_and_a_killed_last_user_leaves_none(users):
    user = users.join("project")
    url = url_of(user)
    sql(url, "CREATE TABLE kept AS SELECT 7 AS value")
    killed = server_of(url)
    killed.send_signal(signal.SIGKILL)
    wait_until(lambda: has_ended(killed))
    assert wait_until(lambda: kept(url)) == 7

    server = server_of(url)
    stand_in = next(child for child in psutil.Process(user.pid).children() if child.name() == "sh")
    user.kill()
    user.communicate()
    wait_until(lambda: has_ended(stand_in))
    if users._arguments:  # The stand-in cannot run root's Python; the next user tidies up.
        successor = users.join("project")
        assert kept(url_of(successor)) == 7
        leave(successor)
    wait_until(lambda: has_ended(server))


def test_a_copy_never_shares_the_originals_database(users):
    url = url_of(users.join("original"))
    sql(url, "CREATE TABLE kept AS SELECT 7 AS value")
    sql(url, "CHECKPOINT")
    subprocess.run(["cp", "-a", users.folder / "original", users.folder / "copy"], check=True)
    copy = users.join("copy")
    if (users.folder / "copy/.tpf/postgres.id").exists():
        assert "is a copy of" in copy.communicate()[1]
        shutil.rmtree(users.folder / "copy/.tpf")
        assert sql(url_of(users.join("copy")), "SELECT to_regclass('kept')")[0][0] is None
    else:
        copy_url = url_of(copy)
        sql(copy_url, "UPDATE kept SET value = 8")
        assert kept(copy_url) == 8
    assert kept(url) == 7


@only_root
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("postgres.id", "0123456789abcdef", "which is missing"), ("postgres", "", "ordinary user")],
)
def test_history_that_is_out_of_reach_is_not_replaced_by_none(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with (
        pytest.raises(UsageError, match=message),
        embedded.database_url(Settings(state_dir=tmp_path)),
    ):
        pass


def test_a_configured_url_needs_no_state_folder(tmp_path):
    settings = Settings(state_dir=tmp_path / ".tpf", database_url="postgresql://127.0.0.1/d")
    with embedded.database_url(settings) as url:
        assert url == settings.database_url
    assert not settings.state_dir.exists()
