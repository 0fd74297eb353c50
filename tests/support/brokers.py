"""Kafka's mock cluster and moto's SQS, each as the provider on the far side sees it."""

import json
import uuid

import pytest


class Kafka:
    def __init__(self):
        from confluent_kafka import Consumer, Producer

        self._producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        self.request_topic, self.reply_topic = "requests", "replies"
        for topic in (self.reply_topic, self.request_topic):
            metadata = self._producer.list_topics(topic, timeout=30)
        [broker] = metadata.brokers.values()
        # The mock lets an empty fetch wait its whole time, whatever arrives meanwhile.
        self._address = {
            "bootstrap.servers": f"{broker.host}:{broker.port}",
            "fetch.wait.max.ms": 10,
        }
        self._reader = Consumer(self._address | {"group.id": "tpf", "enable.auto.commit": False})
        partitions = metadata.topics[self.request_topic].partitions
        self._reader.assign([self._place(self.request_topic, n, 0) for n in partitions])

    def transport(self, **config):
        # The mock holds a rebalance open for the whole of a session.
        quick = {"session.timeout.ms": 3000, "heartbeat.interval.ms": 300, "group.id": "tpf"}
        return {
            "type": "kafka",
            "request": {"topic": self.request_topic},
            "response": {"topic": self.reply_topic},
            "config": self._address | quick | {"auto.commit.interval.ms": 50} | config,
        }

    def take(self):
        return [json.loads(m.value()) for m in self._reader.consume(500, 0.01) if not m.error()]

    def reply(self, *messages):
        """All in one partition, so that each stands behind the one before."""
        for message in messages:
            self._producer.produce(self.reply_topic, _text(message), partition=0)
        assert self._producer.flush(30) == 0

    def unacknowledged(self):
        place = self._place(self.reply_topic, 0)
        [committed] = self._reader.committed([place], timeout=30)
        return self._reader.get_watermark_offsets(place, timeout=30)[1] - max(committed.offset, 0)

    def close(self):
        self._reader.close()
        del self._producer

    def _place(self, *where):
        from confluent_kafka import TopicPartition

        return TopicPartition(*where)


class Sqs:
    def __init__(self, endpoint):
        import boto3

        self._endpoint, self._client = endpoint, boto3.client("sqs", endpoint_url=endpoint)
        self._requests, self._replies = (
            self._client.create_queue(
                QueueName=uuid.uuid4().hex, Attributes={"VisibilityTimeout": seconds}
            )["QueueUrl"]
            for seconds in ("600", "2")
        )

    def transport(self, **config):
        return {
            "type": "sqs",
            "request": {"queueUrl": self._requests},
            "response": {"queueUrl": self._replies},
            "config": {"endpoint": self._endpoint, "region": "us-east-1"} | config,
        }

    def take(self):
        found = self._client.receive_message(QueueUrl=self._requests, MaxNumberOfMessages=10)
        return [json.loads(message["Body"]) for message in found.get("Messages", ())]

    def reply(self, *messages):
        entries = [{"Id": str(n), "MessageBody": _text(m)} for n, m in enumerate(messages)]
        for start in range(0, len(entries), 10):
            self._client.send_message_batch(QueueUrl=self._replies, Entries=entries[start:][:10])

    def unacknowledged(self):
        names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        found = self._client.get_queue_attributes(QueueUrl=self._replies, AttributeNames=names)
        return sum(map(int, found["Attributes"].values()))


def _text(message):
    return message if isinstance(message, str) else json.dumps(message)


@pytest.fixture(params=["kafka", "sqs"])
def broker(request):
    if request.param == "sqs":
        yield Sqs(request.getfixturevalue("moto_endpoint"))
    else:
        kafka = Kafka()
        yield kafka
        kafka.close()
