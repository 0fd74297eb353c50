"""Opens the transport of an await step whose replies come from outside."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from tpf.model.errors import UsageError
from tpf.model.interaction import Request
from tpf.pipeline.await_plans import TRANSPORT_ENTRY_POINTS
from tpf.pipeline.config.awaits import TransportConfig
from tpf.pipeline.plan import StepPlan
from tpf.runtime import brokers
from tpf.runtime.completion import Completions, Receipt
from tpf.runtime.registration import Registered
from tpf.runtime.worker_context import WorkerContext
from tpf.transports.broker import Broker
from tpf.transports.envelope import COMPLETION_PATH, envelope
from tpf.transports.interaction_api import InteractionApiTransport
from tpf.transports.mailbox import Mailbox, Settle
from tpf.transports.protocol import Transport
from tpf.transports.resending import Resending
from tpf.transports.tokens import Tokens

_FIRST_RESEND = 0.5


@dataclass(frozen=True, slots=True)
class Binding:
    """What a transport's factory is called with, on the worker's event loop."""

    pipeline: str
    step: str
    config: TransportConfig
    envelope: Callable[[Request], bytes]
    complete: Callable[[bytes], Awaitable[list[Receipt]]]
    """Takes a message with one reply or an array. Acknowledge it only once this has returned, and
    not if it raises `Outage` or a receipt is `UNAVAILABLE`."""
    attempts: int | None
    first_wait: float
    settle: Settle
    """`complete` for many messages, with what a broker's consumer is to do with each."""


def open_transport(worker: WorkerContext, pipeline: Registered, step: StepPlan) -> Transport:
    assert step.config.await_ is not None
    config, settings, retry = step.config.await_.transport, worker.settings, step.retry
    if config.type == "interaction-api":
        return InteractionApiTransport()
    assert settings.signing_key is not None
    tokens = Tokens(settings.signing_key)
    callback = None
    if settings.public_url and config.type not in ("kafka", "sqs"):
        callback = settings.public_url + COMPLETION_PATH
    limited = step.config.retry is not None and "attempts" in step.config.retry.model_fields_set
    completions = Completions(worker.database, [pipeline], tokens)
    binding = Binding(
        pipeline.plan.name,
        step.name,
        config,
        partial(envelope, tokens, step.name, callback),
        completions.complete_message,
        retry.attempts if limited else None,
        retry.backoff if "backoff" in retry.model_fields_set else _FIRST_RESEND,
        partial(brokers.settle, worker.database, completions, set(pipeline.gates.values())),
    )
    return _factory(config.type)(binding)


def _webhook(binding: Binding) -> Transport:
    from tpf.transports.webhook import WebhookTransport

    request = binding.config.request
    return WebhookTransport(
        str(request.url),
        request.headers,
        binding.envelope,
        attempts=binding.attempts,
        first_wait=binding.first_wait,
    )


def _kafka(binding: Binding) -> Transport:
    from tpf.transports.kafka import KafkaTransport

    config = binding.config
    return KafkaTransport(_broker(binding, "Kafka", config.request.topic, config.response.topic))


def _sqs(binding: Binding) -> Transport:
    from tpf.transports.sqs import SqsTransport

    config = binding.config
    return SqsTransport(
        _broker(binding, "SQS", config.request.queue_url, config.response.queue_url)
    )


def _broker(binding: Binding, name: str, requests: object, replies: object) -> Broker:
    mailbox = Mailbox(binding.settle, {"pipeline": binding.pipeline, "step": binding.step})
    places, resending = (
        (str(requests), str(replies)),
        Resending(binding.attempts, binding.first_wait),
    )
    return Broker(name, *places, binding.config.config, binding.envelope, mailbox, resending)


_BUILT_IN: dict[str, Callable[[Binding], Transport]] = {
    "webhook": _webhook,
    "kafka": _kafka,
    "sqs": _sqs,
}


def _factory(kind: str) -> Callable[[Binding], Transport]:
    if kind in _BUILT_IN:
        return _BUILT_IN[kind]
    from importlib.metadata import entry_points

    for found in entry_points(group=TRANSPORT_ENTRY_POINTS, name=kind):
        factory: Callable[[Binding], Transport] = found.load()
        return factory
    raise UsageError(f'There is no transport "{kind}".')
