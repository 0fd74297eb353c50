"""Lets a step, or any program, run items through another service's pipeline."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from itertools import islice
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode, urlsplit

from tpf.model.errors import Outage, PermanentError, RetryAfter, UsageError
from tpf.pipeline.shapes import Shape, load_json

A = TypeVar("A")
B = TypeVar("B")

_FULL_SECONDS = 1


class IngestClient(Generic[A, B]):
    """Raises the errors by which a step waits, retries or fails. It may be shared by threads."""

    def __init__(
        self,
        url: str,
        token: str,
        takes: type[A],
        gives: type[B],
        *,
        pipeline: str | None = None,
        input_schema_id: str | None = None,
        output_schema_id: str | None = None,
        timeout: float = 300,
    ) -> None:
        """`url` is the server's root. `timeout` is the longest silence, in seconds."""
        self._url = address = urlsplit(url)
        if address.scheme not in ("http", "https") or not address.hostname or address.username:
            raise UsageError("The server's URL must be like https://host:8080, with no user.")
        query = f"?{urlencode({'pipeline': pipeline})}" if pipeline else ""
        self._path = f"{address.path.rstrip('/')}/pipeline/ingest{query}"
        headers = {
            "Authorization": f"Bearer {token.strip()}",
            "Content-Type": "application/x-ndjson",
            "Tpf-Input-Schema-Id": input_schema_id,
            "Tpf-Output-Schema-Id": output_schema_id,
        }
        self._headers = {name: value for name, value in headers.items() if value}
        self._takes, self._gives = Shape.of(takes), Shape.of(gives)
        self._timeout = timeout

    def ingest(
        self, items: Iterable[A], *, key: Callable[[A], str], batch: int = 500
    ) -> Iterator[B]:
        """Yields the results in the order of the items. `key` gives each item's idempotency key,
        so that a step that is retried gets the same results and starts nothing twice."""
        if batch < 1:
            raise UsageError("batch must be at least 1.")
        rest = iter(items)
        while chunk := list(islice(rest, batch)):
            keys = [key(item) for item in chunk]
            lines = [
                b'{"idempotencyKey":%s,"input":%s}\n'
                % (json.dumps(name).encode(), self._takes.encode(self._takes.coerce(item)))
                for name, item in zip(keys, chunk, strict=True)
            ]
            for results in self._exchange(b"".join(lines), keys):
                yield from map(self._gives.decode_value, results)

    def _exchange(self, body: bytes, keys: list[str]) -> list[list[Any]]:
        connect = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        try:
            with closing(connect(self._url.netloc, timeout=self._timeout)) as connection:
                connection.request("POST", self._path, body, self._headers)
                response = connection.getresponse()
                if response.status != 200:
                    raise self._refusal(response)
                return self._collect(response, keys)
        except (OSError, HTTPException) as error:
            raise Outage(f"{self._url.netloc} did not answer ({type(error).__name__}).") from None

    def _refusal(self, response: HTTPResponse) -> Exception:
        message = f"{self._url.netloc} answered HTTP {response.status}."
        if response.getheader("Content-Type") == "application/problem+json":
            message += f" {json.load(response).get('detail')}"
        if response.status == 429:
            return RetryAfter(_FULL_SECONDS, message)
        return Outage(message) if response.status >= 500 else PermanentError(message)

    def _collect(self, response: HTTPResponse, keys: list[str]) -> list[list[Any]]:
        results: list[list[Any]] = [[] for _ in keys]
        unanswered = len(keys)
        for line in response:
            if not line.endswith(b"\n") or "line" not in (event := load_json(line)):
                break
            if event["event"] == "result":
                results[event["line"] - 1] += event["items"]
                unanswered -= not event.get("more")
            elif event["event"] == "error":
                message = f'{self._url.netloc}, key "{keys[event["line"] - 1]}": {event["message"]}'
                if event["code"] == "BACKLOG_FULL":
                    raise RetryAfter(_FULL_SECONDS, message)
                raise PermanentError(message, code=event["code"])
        if unanswered:
            raise Outage(f"{self._url.netloc} stopped before it had answered every item.")
        return results
