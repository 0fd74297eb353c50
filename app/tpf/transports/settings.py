"""Finds what is wrong with a built-in transport's client settings, without connecting."""

from collections.abc import Iterator, Mapping
from typing import Any

SQS_SETTINGS = ("endpoint", "region")

_KAFKA_FIXED = (
    *("enable.auto.commit", "enable.auto.offset.store", "delivery.report.only.error"),
    *("transactional.id", "group.instance.id"),
)
_NO_SETTING = "tpf.no.such.setting"

Fault = tuple[str, str, str]
"""The setting, what is wrong, and what to do."""


def faults(kind: str, config: Mapping[str, Any]) -> Iterator[Fault]:
    if kind == "kafka":
        yield from _kafka(config)
    elif kind == "sqs":
        yield from _sqs(config)


def _sqs(config: Mapping[str, Any]) -> Iterator[Fault]:
    for name, value in config.items():
        if name not in SQS_SETTINGS:
            yield name, f'sqs has no setting "{name}".', f"It takes {' and '.join(SQS_SETTINGS)}."
        elif not isinstance(value, str):
            yield name, f"{name} is not text.", "Put quotes around the value."
        elif name == "endpoint" and value and not value.startswith(("http://", "https://")):
            yield name, "endpoint is not an address.", "Start it with http:// or https://."


def _kafka(config: Mapping[str, Any]) -> Iterator[Fault]:
    try:
        from confluent_kafka import KafkaException, Producer
    except ModuleNotFoundError:
        hint = "Install tpf again with the extra tpf-pipeline[kafka]."
        yield "", "kafka needs confluent-kafka, which is not installed.", hint
        return
    if not config.get("bootstrap.servers"):
        hint = 'Add "config: {bootstrap.servers: HOST:PORT}".'
        yield "bootstrap.servers", "a kafka transport needs bootstrap.servers.", hint
    for name, value in config.items():
        if name in _KAFKA_FIXED:
            yield name, f"replies could be lost with {name}.", "Remove it."
            continue
        try:
            # Settings are taken in order, so the last one fails before any client is made.
            Producer({name: value, _NO_SETTING: True})
        except KafkaException as error:
            if _NO_SETTING not in (reason := error.args[0].str()):
                yield name, f"Kafka's client refuses {name}: {reason.rstrip('.')}.", ""
        except (TypeError, ValueError):
            yield name, f"{name} cannot be set in a pipeline file.", "Remove it."
