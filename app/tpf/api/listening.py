"""Takes a port, and chooses the address to which webhooks' replies come."""

import ipaddress
import os
import socket
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from tpf.model.errors import UsageError

if TYPE_CHECKING:
    from tpf.pipeline.plan import Plan


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, UnicodeError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number) if number > 0 else "no such host"
        raise UsageError(
            f"Cannot listen on {host}:{port}: {reason}. Choose another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:
        host = "::1" if ":" in host else "127.0.0.1"
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def webhooks(plans: Sequence["Plan"]) -> list[tuple[str, str]]:
    """The name and URL of each await step that posts to one."""
    return [
        (step.name, str(step.config.await_.transport.request.url))
        for plan in plans
        for step in plan.steps
        if step.config.await_ and step.config.await_.transport.type == "webhook"
    ]


def check_reachable(own_url: str, plans: Sequence["Plan"]) -> None:
    """Requests must not leave with an address for their replies that leads nowhere."""
    for step, url in webhooks(plans):
        if is_local(own_url) and not is_local(url):
            raise UsageError(
                f'The webhook of "{step}" is on another host, which cannot send its replies to '
                "this one's loopback address. Run `tpf serve --host 0.0.0.0`, and set "
                "TPF_PUBLIC_URL to the address at which the provider reaches it."
            )
