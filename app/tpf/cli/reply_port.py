"""Lets `tpf run` take its webhooks' replies itself, when no server is named to take them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from urllib.parse import urlsplit
from zlib import crc32

from tpf.api.listening import check_reachable, is_local, listen, url_of, webhooks
from tpf.model.errors import UsageError
from tpf.store.hints import Hints
from tpf.workers.node import Node

_HOST = "127.0.0.1"


@asynccontextmanager
async def taking_replies(node: Node) -> AsyncIterator[Node]:
    """Yields the node with the address for replies in its settings."""
    plans, public = [pipeline.plan for pipeline in node.pipelines], node.settings.public_url
    if not webhooks(plans) or (public and not is_local(public)):
        yield node
        return
    listener = None
    if public is None:
        check_reachable(f"http://{_HOST}", plans)
        # The same port every time, so that a reply to an interrupted run reaches the next.
        usual = 20000 + crc32(str(node.settings.signing_key).encode()) % 10000
        try:
            listener = listen(_HOST, usual)
        except UsageError:
            listener = listen(_HOST, 0)
        node = replace(node, settings=replace(node.settings, public_url=url_of(listener)))
    elif (address := urlsplit(public)).scheme == "http" and not address.path:
        with suppress(UsageError):  # A server is there already.
            listener = listen(address.hostname or _HOST, address.port or 80)
    if listener is None:
        yield node
        return
    from tpf.api.app import create_app
    from tpf.api.server import serving
    from tpf.api.service import Service

    service = Service(node.settings, node.database, node.pipelines, Hints(node.database))
    with listener:
        async with serving(create_app(service, ["completion"]), listener):
            yield node
