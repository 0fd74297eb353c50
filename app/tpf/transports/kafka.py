"""Produces each request to one Kafka topic, and consumes replies from another."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from tpf.flow.bridges import in_thread
from tpf.model.interaction import Accepted, Outcome, Request
from tpf.transports.broker import Broker
from tpf.transports.kafka_replies import POLL_SECONDS, KafkaReplies
from tpf.transports.protocol import Report

_PRODUCER = {"enable.idempotence": True, "message.timeout.ms": 30_000}
_CONSUMER = {
    # A reply can be written before the group has ever read its topic.
    "auto.offset.reset": "earliest",
    "auto.commit.interval.ms": 1000,
    # How long a killed worker's partitions go unread.
    "session.timeout.ms": 10_000,
    "topic.metadata.refresh.interval.ms": 30_000,
}
# The client commits only the offsets that we store, and we store them after Postgres.
_FIXED = {"enable.auto.commit": True, "enable.auto.offset.store": False}
_CLOSING_SECONDS = 3


class KafkaTransport:
    capacity = 5000

    def __init__(self, broker: Broker) -> None:
        self.attempts = broker.resending.attempts
        self._broker = broker
        self._mailbox = broker.mailbox
        self._producer, consumer = _clients(broker)
        loops = (self._serve_reports, KafkaReplies(consumer, broker.replies, broker.mailbox).run)
        self._threads = [threading.Thread(target=loop, daemon=True) for loop in loops]
        for thread in self._threads:
            thread.start()

    def send(self, requests: Sequence[Request], report: Report) -> None:
        for request in requests:
            try:
                self._producer.produce(
                    self._broker.requests,
                    self._broker.envelope(request),
                    str(request.key),
                    on_delivery=partial(self._delivered, request, report),
                )
            except BufferError:
                report(self._broker.refused(request, "the client's queue is full"))
            except KafkaException as error:
                report(self._outcome(request, error.args[0]))

    async def close(self) -> None:
        self._mailbox.closed.set()
        for thread in self._threads:
            await in_thread(thread.join, _CLOSING_SECONDS)

    def _serve_reports(self) -> None:
        while not self._mailbox.closed.is_set():
            try:
                self._producer.poll(POLL_SECONDS)
            except KafkaException as error:
                self._mailbox.complain(f"Kafka: {error.args[0].str()}")

    def _delivered(self, request: Request, report: Report, error: Any, _: object) -> None:
        report(Accepted(request.key) if error is None else self._outcome(request, error))

    def _outcome(self, request: Request, error: KafkaError) -> Outcome:
        too_large = error.code() == KafkaError.MSG_SIZE_TOO_LARGE
        advice = "See message.max.bytes." if too_large else None
        return self._broker.refused(request, error.str(), advice)


def _clients(broker: Broker) -> tuple[Producer, Consumer]:
    mailbox = broker.mailbox
    pipeline, step = mailbox.labels["pipeline"], mailbox.labels["step"]
    shared: dict[str, Any] = {
        "client.id": "tpf",
        # Each client would warn about the other's settings.
        "log_level": 0,
        **broker.config,
        "error_cb": lambda error: mailbox.complain(f"Kafka: {error.str()}"),
    }
    # A group for each step, so that steps which share a topic each see all of it.
    group = {"group.id": f"tpf.{pipeline}.{step}".replace(" ", "-")}
    try:
        return Producer(_PRODUCER | shared), Consumer(_CONSUMER | group | shared | _FIXED)
    except KafkaException as error:
        raise broker.unusable(error.args[0].str()) from None
