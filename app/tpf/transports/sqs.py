"""Sends each request to one SQS queue, and receives replies from another."""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tpf.model.interaction import Accepted, Outcome, Request
from tpf.transports.broker import Broker
from tpf.transports.mailbox import Fate
from tpf.transports.protocol import Report

_SENDERS = 8
_RECEIVERS = 4
_BATCH = 10
_BATCH_BYTES = 256 << 10
_POLL_SECONDS = 10
_UNSENDABLE = ("InvalidParameterValue", "InvalidMessageContents", "BatchRequestTooLong")

_Letter = tuple[Request, bytes]


class SqsTransport:
    capacity = _SENDERS * _BATCH

    def __init__(self, broker: Broker) -> None:
        self.attempts = broker.resending.attempts
        self._broker = broker
        self._requests, self._replies = queues = broker.requests, broker.replies
        self._mailbox = broker.mailbox
        session = boto3.Session()
        self._sender, self._receiver = (_client(session, url, broker) for url in queues)
        self._senders = ThreadPoolExecutor(_SENDERS)
        for _ in range(_RECEIVERS):
            threading.Thread(target=self._receive_until_closed, daemon=True).start()

    def send(self, requests: Sequence[Request], report: Report) -> None:
        for batch in _batches([(request, self._broker.envelope(request)) for request in requests]):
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
        advice = "Is it larger than the queue allows?" if reason.endswith(_UNSENDABLE) else None
        return self._broker.refused(request, reason, advice)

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


def _client(session: boto3.Session, queue_url: str, broker: Broker) -> Any:
    url, endpoint = urlsplit(queue_url), broker.config.get("endpoint")
    if not (endpoint or os.getenv("AWS_ENDPOINT_URL_SQS") or os.getenv("AWS_ENDPOINT_URL")):
        endpoint = f"{url.scheme}://{url.netloc}"
    named = re.search(r"\bsqs[\w-]*\.([a-z]{2}(?:-[a-z]+)+-\d+)\.", url.netloc)
    options = Config(
        connect_timeout=5,
        read_timeout=_POLL_SECONDS + 20,
        retries={"mode": "standard", "total_max_attempts": 2},
    )
    try:
        region = broker.config.get("region") or (named[1] if named else None)
        return session.client("sqs", region, endpoint_url=endpoint, config=options)
    except (BotoCoreError, ValueError) as error:
        raise broker.unusable(error) from None


def _reason(error: Exception) -> str:
    """Errors are logged and stored, so they quote no body."""
    if isinstance(error, ClientError):
        return error.response.get("Error", {}).get("Code") or "refused"
    return type(error).__name__
