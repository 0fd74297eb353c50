"""Posts each request to a URL. The reply comes back through the completion route."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from email.utils import mktime_tz, parsedate_tz

import aiohttp
from yarl import URL

from tpf.model.interaction import Accepted, Outcome, Request, Unsent
from tpf.transports.protocol import Report
from tpf.transports.resending import Resending

_CONNECTIONS = 128
_SEND_SECONDS = 30
_LONGEST_RETRY_AFTER = 7 * 86400
_TRY_AGAIN = (408, 409, 423, 425, 429)


def retry_after(header: str, now: float) -> float | None:
    """The seconds that a `Retry-After` header asks for, as a number or a date."""
    try:
        date = parsedate_tz(header)
        seconds = mktime_tz(date) - now if date else float(header)
    except (ValueError, OverflowError):
        return None
    return min(seconds, _LONGEST_RETRY_AFTER) if seconds > 0 else None


class WebhookTransport:
    capacity = _CONNECTIONS
    """No more, or requests would queue here, where a cancel cannot stop them."""

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        envelope: Callable[[Request], bytes],
        *,
        attempts: int | None,
        first_wait: float,
    ) -> None:
        self.attempts = attempts
        self._url = URL(url)
        self._name = f"The webhook at {self._url.host}:{self._url.port}"
        self._headers = headers
        self._envelope = envelope
        self._resending = Resending(attempts, first_wait)
        self._session: aiohttp.ClientSession | None = None
        self._waiting: deque[Request] = deque()
        self._lanes: set[asyncio.Task[None]] = set()

    def send(self, requests: Sequence[Request], report: Report) -> None:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=_CONNECTIONS),
            headers=self._headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=_SEND_SECONDS),
            auto_decompress=False,
        )
        self._waiting.extend(requests)
        for _ in range(min(len(requests), _CONNECTIONS - len(self._lanes))):
            self._lanes.add(asyncio.create_task(self._lane(self._session, report)))

    async def close(self) -> None:
        for lane in self._lanes:
            lane.cancel()
        if self._session is not None:
            await self._session.close()

    async def _lane(self, session: aiohttp.ClientSession, report: Report) -> None:
        while self._waiting:
            report(await self._post(session, self._waiting.popleft()))
        self._lanes.discard(asyncio.current_task())

    async def _post(self, session: aiohttp.ClientSession, request: Request) -> Outcome:
        """Errors are logged and stored, so they quote no header, path, query or body."""
        if request.deadline <= time.time():
            return self._again(request, "was too busy to be sent this in time")
        headers = {"Content-Type": "application/json", "Idempotency-Key": str(request.key)}
        try:
            async with session.post(
                self._url, data=self._envelope(request), headers=headers, allow_redirects=False
            ) as response:
                await response.content.read(65536)  # Lets the connection be used again.
        except TimeoutError:
            return self._again(request, f"did not answer within {_SEND_SECONDS} s")
        except ValueError:
            return Unsent(request.key, f"{self._name} has an invalid URL or header.", None)
        except Exception as error:
            return self._again(request, f"could not be reached ({type(error).__name__})")
        status = response.status
        if 200 <= status < 300:
            return Accepted(request.key)
        if status >= 500 or status in _TRY_AGAIN:
            asked = retry_after(response.headers.get("Retry-After", ""), time.time())
            return self._again(request, f"answered HTTP {status}", asked)
        advice = " Redirects are not followed: correct request.url." if status < 400 else ""
        return Unsent(request.key, f"{self._name} answered HTTP {status}.{advice}", None)

    def _again(self, request: Request, what: str, asked: float | None = None) -> Unsent:
        message = f"{self._name} {what}."
        if asked is not None:
            return Unsent(request.key, message, asked, uses_attempt=False)
        return self._resending.after(request, message)
