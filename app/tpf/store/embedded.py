"""Shares one embedded Postgres among the processes that use a state folder."""

import fcntl
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tpf.model.errors import Outage, TpfError
from tpf.settings import Settings, create_state_dir
from tpf.store import embedded_server as server
from tpf.store.embedded_cluster import Cluster, locate


@contextmanager
def database_url(settings: Settings) -> Iterator[str]:
    """Yields the configured URL, or that of the embedded server, which runs until all have left."""
    if settings.database_url:
        yield settings.database_url
        return
    create_state_dir(settings.state_dir)
    with ExitStack() as stack:
        try:
            cluster = _locate(settings.state_dir)
            stack.enter_context(_stopping_after_us(settings.state_dir, cluster))
            stack.enter_context(_lock(cluster.home / "users.lock", fcntl.LOCK_SH))
            _ensure_running(cluster)
        except OSError as error:
            raise Outage(
                f"Cannot use the embedded database of {settings.state_dir}: {error}. "
                "TPF_STATE_DIR or TPF_DATABASE_URL chooses another."
            ) from None
        stack.enter_context(_reviving(cluster))
        yield cluster.url


def _locate(state_dir: Path) -> Cluster:
    with _lock(state_dir / "postgres.lock"):
        return locate(state_dir)


def _ensure_running(cluster: Cluster) -> None:
    with _lock(cluster.home / "server.lock"):
        server.ensure_running(cluster)


def _stop_if_unused(cluster: Cluster) -> None:
    with (
        suppress(BlockingIOError, FileNotFoundError),
        _lock(cluster.home / "server.lock"),
        _lock(cluster.home / "users.lock", fcntl.LOCK_EX | fcntl.LOCK_NB),
    ):
        server.stop(cluster)


@contextmanager
def _stopping_after_us(state_dir: Path, cluster: Cluster) -> Iterator[None]:
    """If we are killed, the pipe closes and an idle shell runs this module in our place."""
    in_our_place = [sys.executable, "-m", __name__, str(state_dir)]
    with subprocess.Popen(
        ["/bin/sh", "-c", 'read -r line || exec "$@"', "tpf-database", *in_our_place],
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as shell:
        try:
            yield
        finally:
            _stop_if_unused(cluster)
            shell.communicate(b"\n")


@contextmanager
def _reviving(cluster: Cluster) -> Iterator[None]:
    """Restarts a server that died, at the same URL, so that a running service resumes."""
    leaving = threading.Event()

    def watch() -> None:
        while not leaving.wait(1):
            with suppress(TpfError, OSError):  # Whoever connects reports the outage.
                _ensure_running(cluster)

    thread = threading.Thread(target=watch, name="tpf-database", daemon=True)
    thread.start()
    try:
        yield
    finally:
        leaving.set()
        thread.join()


@contextmanager
def _lock(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked child may hold the descriptor too.
        os.close(descriptor)


if __name__ == "__main__":
    _stop_if_unused(_locate(Path(sys.argv[1])))
