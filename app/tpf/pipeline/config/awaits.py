"""How an await step sends its requests and recognises them again."""

from typing import Literal, Self

from pydantic import Field, model_validator

from tpf.model.section import Section
from tpf.pipeline.config.values import Count, Period, Url

_TRANSPORT_KEYS = {
    "function": {"service"},
    "webhook": {"request.url"},
    "interaction-api": set(),
    "kafka": {"request.topic", "response.topic"},
    "sqs": {"request.queueUrl", "response.queueUrl"},
}
_OPTIONAL_KEYS = {"webhook": {"request.headers"}, "kafka": {"config"}, "sqs": {"config"}}
BUILT_IN_TRANSPORTS = tuple(_TRANSPORT_KEYS)


class IdempotencyConfig(Section):
    """What makes two requests the same one. Set `fields` or `scope`."""

    fields: tuple[str, ...] = ()
    """Requests that agree in these fields are one request, in any file, and share one reply."""
    scope: Literal["execution"] | None = None
    """`execution`: every version of a file asks afresh, row by row."""
    keep_for: Period | None = None
    """How long a reply may be reused. Unset: for ever."""
    on_duplicate: Literal["fail", "share"] = "fail"
    """What two requests with one key in the same execution do."""
    ignore: tuple[str, ...] = ()
    """Fields that may differ between two requests with one key."""

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if bool(self.fields) == bool(self.scope):
            raise ValueError("set either fields: [...] or scope: execution")
        if self.scope and self.model_fields_set & {"keep_for", "on_duplicate", "ignore"}:
            raise ValueError("keepFor, onDuplicate and ignore need fields, not scope")
        if both := set(self.fields) & set(self.ignore):
            raise ValueError(f"{min(both)} cannot be in both fields and ignore")
        return self


class RequestConfig(Section):
    """Where requests go."""

    url: Url | None = None
    """`webhook`: the address that each request is posted to."""
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    """`webhook`: extra headers. Take secrets from the environment, with `${NAME}`."""
    topic: str | None = None
    """`kafka`: the topic of requests."""
    queue_url: Url | None = None
    """`sqs`: the queue of requests."""


class ResponseConfig(Section):
    """Where replies come from."""

    topic: str | None = None
    """`kafka`: the topic of replies."""
    queue_url: Url | None = None
    """`sqs`: the queue of replies."""


class TransportConfig(Section):
    """How a request is sent."""

    type: str
    """`function`, `webhook`, `interaction-api`, `kafka`, `sqs`, or one that a package adds."""
    service: str | None = None
    """`function`: the import path of a function from request to reply."""
    request: RequestConfig = Field(default_factory=RequestConfig)
    response: ResponseConfig = Field(default_factory=ResponseConfig)
    config: dict[str, str | int | float | bool] = Field(default_factory=dict, repr=False)
    """Client settings: librdkafka's for `kafka`, such as `bootstrap.servers`; `region` and
    `endpoint` for `sqs`; its own for a transport that a package adds."""

    @model_validator(mode="after")
    def _keys_fit_type(self) -> Self:
        needed = _TRANSPORT_KEYS.get(self.type)
        if needed is None:
            return self
        given = {key for key in ("service", "config") if getattr(self, key)}
        for side in ("request", "response"):
            values = getattr(self, side).model_dump(by_alias=True)
            given |= {f"{side}.{key}" for key, value in values.items() if value}
        if missing := sorted(needed - given):
            raise ValueError(f"a {self.type} transport needs {' and '.join(missing)}")
        if extra := sorted(given - needed - _OPTIONAL_KEYS.get(self.type, set())):
            raise ValueError(f"a {self.type} transport does not take {' or '.join(extra)}")
        return self


class CompletionConfig(Section):
    """Builds the step's output from the stored request and a smaller reply."""

    type: str
    """The type of the reply that arrives."""
    projector: str
    """The import path of a function `(request, reply) -> output`."""


class AwaitConfig(Section):
    """How requests are sent and paced."""

    start: Literal["afterInput", "streaming"] = "afterInput"
    """Send once the whole input has been read, so that a bad last row costs no request, or at
    once. `streaming` needs `idempotency.fields`."""
    max_in_flight: Count | None = Field(
        1000, json_schema_extra={"default": "1000; none for interaction-api"}
    )
    """A cap on unanswered requests, across all workers."""
    rate_per_second: float | None = Field(None, gt=0, allow_inf_nan=False)
    """A cap on sends, resends included, across all workers."""
    transport: TransportConfig
    completion: CompletionConfig | None = None

    @model_validator(mode="before")
    @classmethod
    def _people_have_no_window(cls, given: object) -> object:
        match given:
            case {"transport": {"type": "interaction-api"}} if isinstance(given, dict):
                return {"maxInFlight": None, **given}
        return given
