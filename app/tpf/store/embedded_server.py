"""Creates, starts and stops an embedded Postgres. The caller holds the cluster's lock."""

import os
import shutil
import stat
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from tpf.model.errors import Outage, UsageError
from tpf.store.embedded_cluster import MAJOR, Cluster, rename_durably

PATIENCE_SECONDS = 600
"""Recovery after a crash replays the log, which can take minutes."""


def ensure_running(cluster: Cluster) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (status := _status(cluster)) != "ready":
        if time.monotonic() > deadline:
            raise _failure(cluster, "did not become ready")
        if status is None and _start(cluster):
            return
        # A killed server's backends block a new one until they notice and exit.
        if status is None and "is still in use" not in _log_tail(cluster):
            raise _failure(cluster, "could not start")
        time.sleep(0.1)


def stop(cluster: Cluster) -> None:
    if _status(cluster) is not None:
        _run(cluster, "pg_ctl", "stop", "--mode=fast", "--silent")
    with suppress(OSError):
        cluster.socket_dir.rmdir()


def _status(cluster: Cluster) -> str | None:
    """What the server says of itself, or None if none is running on this data."""
    try:
        lines = (cluster.data / "postmaster.pid").read_bytes().split(b"\n")
        server = psutil.Process(int(lines[0]))
        # The file may be a copy of a live server's, or name a number that is in use again.
        if server.status() == psutil.STATUS_ZOMBIE or not _serves(server, cluster):
            return None
    except (OSError, ValueError, psutil.Error):
        return None
    return lines[7].decode().strip() if len(lines) > 7 else "starting"


def _serves(server: psutil.Process, cluster: Cluster) -> bool:
    return f"--unix_socket_directories={cluster.socket_dir}" in server.cmdline()


def _start(cluster: Cluster) -> bool:
    (cluster.home / "postgres.log").write_bytes(b"")
    (cluster.home / "postgres.log").chmod(0o600)
    _private_folder(cluster, cluster.socket_dir)
    if not cluster.data.exists():
        _create(cluster)
    found = (cluster.data / "PG_VERSION").read_text().strip()
    if found != MAJOR:
        raise UsageError(
            f"{cluster.data} holds PostgreSQL {found} data, and this tpf embeds {MAJOR}. "
            f"Serve it with PostgreSQL {found} and set TPF_DATABASE_URL."
        )
    # Postgres would trust any live process that these name. Shared memory still guards the data.
    (cluster.data / "postmaster.pid").unlink(missing_ok=True)
    (cluster.socket_dir / ".s.PGSQL.5432.lock").unlink(missing_ok=True)
    options = (
        f"--unix_socket_directories={cluster.socket_dir} --listen_addresses= --port=5432 "
        "--max_connections=200"
    )
    return _run(cluster, "pg_ctl", "start", "--silent", f"-t{PATIENCE_SECONDS}", "-o", options)


def _create(cluster: Cluster) -> None:
    _private_folder(cluster, cluster.data.parent)
    for unfinished in cluster.data.parent.glob("new-*"):
        shutil.rmtree(unfinished, ignore_errors=True)
    staged = cluster.data.with_name(f"new-{os.getpid()}")
    locale = ("--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8")
    access = ("--username=tpf", "--auth-local=trust", "--auth-host=reject")
    if not _run(cluster, "initdb", f"--pgdata={staged}", "--encoding=UTF8", *locale, *access):
        raise _failure(cluster, "could not be created")
    rename_durably(staged, cluster.data)


def _private_folder(cluster: Cluster, folder: Path) -> None:
    """The server asks for no password, so a folder's permissions are its only guard."""
    folder.mkdir(mode=0o700, exist_ok=True)
    if cluster.account:
        os.chown(folder, cluster.account.pw_uid, cluster.account.pw_gid)
    found = folder.lstat()
    owner = cluster.account.pw_uid if cluster.account else os.geteuid()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != owner:
        raise UsageError(f"The embedded database needs {folder}, which belongs to someone else.")
    folder.chmod(0o700)


def _run(cluster: Cluster, program: str, *arguments: str) -> bool:
    identity: dict[str, Any] = {}
    if account := cluster.account:
        identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    with (cluster.home / "postgres.log").open("ab") as log:
        finished = subprocess.run(
            [cluster.programs / program, *arguments],
            # pg_ctl would pass a path given as an argument through a shell.
            env={"PGDATA": str(cluster.data), "PATH": os.defpath, "TZ": "UTC"},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            **identity,
        )
    return finished.returncode == 0


def _log_tail(cluster: Cluster) -> str:
    lines = (cluster.home / "postgres.log").read_text(errors="replace").splitlines()
    return "\n  ".join(filter(None, lines[-8:]))


def _failure(cluster: Cluster, what: str) -> Outage:
    return Outage(f"The embedded database in {cluster.home} {what}:\n  {_log_tail(cluster)}")
