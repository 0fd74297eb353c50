"""Consumes replies, and lets a partition's offset pass only those that Postgres has seen."""

import time
from contextlib import suppress
from typing import NamedTuple

from confluent_kafka import Consumer, KafkaException, TopicPartition

from tpf.telemetry import logs
from tpf.transports.mailbox import Fate, Mailbox

POLL_SECONDS = 0.2
_BATCH = 500
_RETRY_SECONDS = 2
_HELD_SECONDS = 3600
_HELD_BYTES = 32 << 20


class _Reply(NamedTuple):
    partition: int
    offset: int
    value: bytes
    read_at: float


class KafkaReplies:
    """A reply that cannot be stored yet is held and tried again. Reading goes on past it, and
    the committed offset stays at it."""

    def __init__(self, consumer: Consumer, topic: str, mailbox: Mailbox) -> None:
        self._consumer = consumer
        self._topic = topic
        self._mailbox = mailbox
        self._held: list[_Reply] = []
        self._retry_at = 0.0
        self._next: dict[int, int] = {}

    def run(self) -> None:
        """Blocks until the mailbox is closed."""
        self._consumer.subscribe([self._topic])
        try:
            while not self._mailbox.closed.is_set():
                try:
                    self._turn()
                except KafkaException as error:
                    self._mailbox.complain(f"Kafka: {error.args[0].str()}")
                    self._mailbox.closed.wait(1)
        finally:
            self._consumer.close()

    def _turn(self) -> None:
        replies = self._read()
        self._next.update((reply.partition, reply.offset + 1) for reply in replies)
        if self._held and time.monotonic() >= self._retry_at:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            replies, self._held = self._held + replies, []
        if not replies:
            return
        fates = self._mailbox.hand_in([reply.value for reply in replies])
        if self._mailbox.closed.is_set():
            return
        self._held += [r for r, fate in zip(replies, fates, strict=True) if fate is Fate.AGAIN]
        self._give_up_oldest()
        for partition in {reply.partition for reply in replies}:
            held = (reply.offset for reply in self._held if reply.partition == partition)
            place = TopicPartition(self._topic, partition, min(held, default=self._next[partition]))
            # Refused if the partition has gone to another worker, which reads these again.
            with suppress(KafkaException):
                self._consumer.store_offsets(offsets=[place])

    def _read(self) -> list[_Reply]:
        if (first := self._consumer.poll(POLL_SECONDS)) is None:
            return []
        messages, replies = [first], []
        with suppress(KafkaException):  # The next poll raises it again.
            messages += self._consumer.consume(_BATCH - 1, 0)
        for message in messages:
            partition, offset = message.partition(), message.offset()
            if error := message.error():
                self._mailbox.complain(f'Kafka, reading "{self._topic}": {error.str()}')
            elif partition is not None and offset is not None:
                replies.append(_Reply(partition, offset, message.value() or b"", time.monotonic()))
        return replies

    def _give_up_oldest(self) -> None:
        size, too_old = sum(len(r.value) for r in self._held), time.monotonic() - _HELD_SECONDS
        while self._held and (size > _HELD_BYTES or self._held[0].read_at < too_old):
            reply = self._held.pop(0)
            size -= len(reply.value)
            place = f"{self._topic}[{reply.partition}]@{reply.offset}"
            logs.error("reply.abandoned", **self._mailbox.labels, message=place)
