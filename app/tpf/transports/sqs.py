"""Sends each request to one SQS queue, and receives replies from another."""

import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tpf.model.errors import UsageError
from tpf.model.interaction import Accepted, Outcome, Request, Unsent
from tpf.transports.mailbox import Fate, Mailbox
from tpf.transports.protocol import Report
from tpf.transports.resending import Resending

_SETTINGS = ("endpoint", "region")
_SENDERS = 8
_RECEIVERS = 4
_BATCH = 10
_BATCH_BYTES = 256 << 10
_POLL_SECONDS = 10
_UNSENDABLE = ("InvalidParameterValue", "InvalidMessageContents", "BatchRequestTooLong")

_Letter = tuple[Request, bytes]


class SqsTransport:
    capacity = _SENDERS * _BATCH

    def __init__(
        self,
        queues: tuple[str, str],
        config: Mapping[str, Any],
        envelope: Callable[[Request], bytes],
        mailbox: Mailbox,
        resending: Resending,
    ) -> None:
        """`queues` are the URLs of requests and of replies."""
        if unknown := sorted(set(config).difference(_SETTINGS)):
            raise UsageError(
                f'await.transport.config of "{mailbox.labels["step"]}" has "{unknown[0]}", '
                f"but an sqs transport takes only {' and '.join(_SETTINGS)}."
            )
        self.attempts = resending.attempts
        self._requests, self._replies = queues
        self._envelope = envelope
        self._mailbox = mailbox
        self._resending = resending
        session = boto3.Session()
        self._sender, self._receiver = (_client(session, url, config) for url in queues)
        self._senders = ThreadPoolExecutor(_SENDERS)
        for _ in range(_RECEIVERS):
            threading.Thread(target=self._receive_until_closed, daemon=True).start()

    def send(self, requests: Sequence[Request], report: Report) -> None:
        for batch in _batches([(request, self._envelope(request)) for request in requests]):
            self._senders.submit(self._send, batch, report)

    async def close(self) -> None:
        """A long poll is not waited for: what it brings is put back."""
        self._mailbox.closed.set()
        self._senders.shutdown(wait=False, cancel_futures=True)

    def _send(self, batch: list[_Letter], report: Report) -> None:
        try:
            entries = [self._entry(number, *letter) for number, letter in enumerate(batch)]
            answer = self._sender.send_message_batch(QueueUrl=self._requests, Entries=entries)
            failed = {int(each["Id"]): each["Code"] for each in answer.get("Failed", ())}
        except Exception as error:
            failed = dict.fromkeys(range(len(batch)), _reason(error))
        for number, (request, _) in enumerate(batch):
            report(self._outcome(request, failed.get(number)))

    def _entry(self, number: int, request: Request, body: bytes) -> dict[str, str]:
        # JSON may hold these two characters bare, and SQS may not.
        text = body.decode().replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
        entry = {"Id": str(number), "MessageBody": text}
        if self._requests.endswith(".fifo"):
            entry["MessageGroupId"] = str(request.key)
            entry["MessageDeduplicationId"] = f"{request.key}-{request.deadline:.3f}"
        return entry

    def _outcome(self, request: Request, reason: str | None) -> Outcome:
        if reason is None:
            return Accepted(request.key)
        message = f"SQS did not take a request for {self._requests}: {reason}."
        if reason.endswith(_UNSENDABLE):
            return Unsent(request.key, f"{message} Is it larger than the queue allows?", None)
        return self._resending.after(request, message)

    def _receive_until_closed(self) -> None:
        while not self._mailbox.closed.is_set():
            try:
                self._receive()
            except Exception as error:
                self._mailbox.complain(f"SQS, reading {self._replies}: {_reason(error)}.")
                self._mailbox.closed.wait(1)

    def _receive(self) -> None:
        """A message that is not deleted comes back after the queue's visibility timeout."""
        queue = {"QueueUrl": self._replies}
        messages = self._receiver.receive_message(
            **queue, MaxNumberOfMessages=_BATCH, WaitTimeSeconds=_POLL_SECONDS
        ).get("Messages")
        if not messages:
            return
        fates = self._mailbox.hand_in([message["Body"].encode() for message in messages])
        settled: list[dict[str, Any]] = []
        others: list[dict[str, Any]] = []
        for number, (message, fate) in enumerate(zip(messages, fates, strict=True)):
            entry = {"Id": str(number), "ReceiptHandle": message["ReceiptHandle"]}
            (settled if fate is Fate.SETTLED else others).append(entry)
        if settled:
            answer = self._receiver.delete_message_batch(**queue, Entries=settled)
            for failure in answer.get("Failed", ()):
                self._mailbox.complain(f"SQS, deleting from {self._replies}: {failure['Code']}.")
        if others and self._mailbox.closed.is_set():
            entries = [{**entry, "VisibilityTimeout": 0} for entry in others]
            self._receiver.change_message_visibility_batch(**queue, Entries=entries)


def _batches(letters: list[_Letter]) -> Iterator[list[_Letter]]:
    batch: list[_Letter] = []
    size = 0
    for letter in letters:
        if batch and (len(batch) == _BATCH or size + len(letter[1]) > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(letter)
        size += len(letter[1])
    if batch:
        yield batch


def _client(session: boto3.Session, queue_url: str, config: Mapping[str, Any]) -> Any:
    url, endpoint = urlsplit(queue_url), config.get("endpoint")
    if not (endpoint or os.getenv("AWS_ENDPOINT_URL_SQS") or os.getenv("AWS_ENDPOINT_URL")):
        endpoint = f"{url.scheme}://{url.netloc}"
    named = re.search(r"\bsqs[\w-]*\.([a-z]{2}(?:-[a-z]+)+-\d+)\.", url.netloc)
    options = Config(
        connect_timeout=5,
        read_timeout=_POLL_SECONDS + 20,
        retries={"mode": "standard", "total_max_attempts": 2},
    )
    try:
        region = config.get("region") or (named[1] if named else None)
        return session.client("sqs", region, endpoint_url=endpoint, config=options)
    except (BotoCoreError, ValueError) as error:
        raise UsageError(f"SQS: {error} See await.transport.config.") from None


def _reason(error: Exception) -> str:
    """Errors are logged and stored, so they quote no body."""
    if isinstance(error, ClientError):
        return error.response.get("Error", {}).get("Code") or "refused"
    return type(error).__name__
