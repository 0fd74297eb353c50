"""Throwaway databases, cloned from one that is migrated once per process."""

import atexit
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from uuid import uuid4

from tpf.model.errors import Outage
from tpf.settings import Settings
from tpf.store import embedded, inspection
from tpf.store.embedded_cluster import locate
from tpf.store.migrate import migrate
from tpf.testing.background import finish

_until_exit = ExitStack()
atexit.register(_until_exit.close)


@contextmanager
def throwaway_database(server_url: str | None) -> Iterator[str]:
    """A migrated database on that server, or else on an embedded one."""
    server_url = server_url or _embedded_server()
    with empty_database(server_url, _migrated(server_url)) as url:
        yield url


@contextmanager
def empty_database(server_url: str, template: str = "template0") -> Iterator[str]:
    name = f"tpf_test_{uuid4().hex}"
    address, mark, query = server_url.partition("?")
    scheme, _, rest = address.partition("://")
    finish(inspection.create_database(server_url, name, template))
    try:
        yield f"{scheme}://{rest.partition('/')[0]}/{name}{mark}{query}"
    finally:
        with suppress(Outage):  # A test's own server may have been removed before it.
            finish(inspection.drop_database(server_url, name))


@cache
def _migrated(server_url: str) -> str:
    url = _until_exit.enter_context(empty_database(server_url))
    finish(migrate(url))
    return url.partition("?")[0].rpartition("/")[2]


@cache
def _embedded_server() -> str:
    state = Path(tempfile.mkdtemp(prefix="tpf-testing-"))
    removal = _until_exit.enter_context(ExitStack())
    removal.callback(shutil.rmtree, state, ignore_errors=True)
    url = _until_exit.enter_context(embedded.database_url(Settings(state_dir=state)))
    removal.callback(shutil.rmtree, locate(state).home, ignore_errors=True)
    return url
