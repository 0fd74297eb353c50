"""Derives idempotency keys, and decides what a key that is already known means."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from operator import attrgetter
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from tpf.model.claim import Claim
from tpf.model.errors import PermanentError
from tpf.pipeline.config.awaits import IdempotencyConfig
from tpf.pipeline.shapes import Shape
from tpf.store.ids import derive_id
from tpf.store.requests import Item, Known, Match


def canonical(value: Any) -> str:
    """Equal for equal values however they were spelled: 10.5 and 10.50 are one amount.

    Stored keys depend on every detail here.
    """
    if type(value) is str:
        return value
    if isinstance(value, Decimal | float):
        return _number(Decimal(str(value)) if isinstance(value, float) else value)
    if value is None:
        return "\0"
    if isinstance(value, Enum):
        return canonical(value.value)
    if isinstance(value, datetime):
        return (value.astimezone(UTC) if value.tzinfo else value).isoformat()
    if isinstance(value, bytes):
        return value.hex()
    if hasattr(value, "get_secret_value"):
        return canonical(value.get_secret_value())
    if isinstance(value, list | tuple):
        return "".join(f"{len(part)}:{part}" for part in map(canonical, value))
    if isinstance(value, set | frozenset):
        return canonical(sorted(map(canonical, value)))
    if (fields := _fields(value)) is not None:
        return canonical(sorted((canonical(name), canonical(v)) for name, v in fields.items()))
    return str(value)


def _number(value: Decimal) -> str:
    if not value:
        return "0"
    if abs(value.adjusted()) > 100:
        digits = "".join(map(str, value.as_tuple().digits)).rstrip("0")
        return f"{'-' * value.is_signed()}{digits}E{value.adjusted()}"
    text = format(value, "f")
    return text.rstrip("0").rstrip(".") if "." in text else text


def _fields(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, BaseModel):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def _differences(old: Any, new: Any, ignore: Collection[str]) -> list[str]:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [d for pair in zip(old, new, strict=True) for d in _differences(*pair, ignore)]
    if type(old) is not type(new):
        return [f"it was a {type(old).__name__}, and now is a {type(new).__name__}"]
    before, after = _fields(old) or {"value": old}, _fields(new) or {"value": new}
    return [
        f"{name} was {before.get(name)!s:.80}, and now is {after.get(name)!s:.80}"
        for name in {**before, **after}
        if name not in ignore and canonical(before.get(name)) != canonical(after.get(name))
    ]


class Repeated(Exception):
    """Two requests of one unit have the same key."""

    def __init__(self, first: int, second: int, payload: bytes | None = None) -> None:
        self.positions = (first, second)
        self.payload = payload


class Keys:
    def __init__(self, pipeline: str, step: str, rule: IdempotencyConfig, request: Shape) -> None:
        self._names = (pipeline, step)
        self._rule = rule
        self._request = request
        self._getters = [attrgetter(name) for name in rule.fields]

    def key(self, request: Any, claim: Claim, position: int) -> UUID:
        if not self._getters:
            # Nothing is sent under these before the unit is sealed, which fixes the positions.
            return derive_id(*self._names, str(claim.identity), f"{claim.generation}.{position}")
        if isinstance(request, list):
            return derive_id(*self._names, *[canonical(self._values(item)) for item in request])
        return derive_id(*self._names, *self._values(request))

    def _values(self, item: Any) -> list[str]:
        if isinstance(item, dict):
            return [canonical(item[name]) for name in self._rule.fields]
        return [canonical(get(item)) for get in self._getters]

    def label(self, payload: bytes) -> str:
        """Names a request for a person, such as ` (id=7)`."""
        request = self._request.decode(payload)
        if not self._getters or isinstance(request, list):
            return ""
        pairs = zip(self._rule.fields, self._values(request), strict=True)
        return f" ({', '.join(f'{name}={value:.80}' for name, value in pairs)})"

    def explain(self, repeat: Repeated, origins: Sequence[int]) -> PermanentError:
        """`origins` are the two requests' records in the input."""
        by_record = 0 < origins[0] < origins[1]
        first, second = origins if by_record else repeat.positions
        return PermanentError(
            f"{'Records' if by_record else 'Items'} {first} and {second} have the same idempotency "
            f"key{self.label(repeat.payload) if repeat.payload else ''}. Correct the input, or set "
            "idempotency.onDuplicate: share to give both the same reply.",
            code="DUPLICATE_REQUEST",
        )

    def match(self, item: Item, known: Known, claim: Claim, unit_id: int) -> Match:
        own_unit = known.unit_id == unit_id
        if own_unit and self._rule.on_duplicate == "fail":
            raise Repeated(known.position, item.position, item.payload)
        if not known.sends and not known.is_live:
            return Match.ASK_AGAIN if known.request == item.payload else Match.REPLACE
        own_execution = known.execution_id == claim.id
        keep_for = self._rule.keep_for
        expired = keep_for is not None and (known.reply_age or 0) > keep_for
        if expired and not own_execution and not known.is_live:
            # Another unit may still list the key, and a new edition would fail it.
            return Match.ASK_AGAIN if known.request == item.payload else Match.REPLACE
        if known.request != item.payload:
            self._refuse_if_different(item, known, own_unit)
        if own_unit:
            return Match.JOIN
        if known.state == "answered":
            return Match.JOIN if own_execution else Match.REUSE
        if known.state in ("timed_out", "failed"):
            return Match.ASK_AGAIN
        return Match.SHARE if known.is_live else Match.ADOPT

    def _refuse_if_different(self, item: Item, known: Known, own_unit: bool) -> None:
        decode = self._request.decode
        if found := _differences(decode(known.request), decode(item.payload), self._rule.ignore):
            earlier = "an earlier item" if own_unit else "an earlier request"
            if known.source_key and not own_unit:
                earlier += f" from {known.source_key}"
            raise PermanentError(
                f"{f'Record {item.origin}' if item.origin > 0 else f'Item {item.position}'}"
                f"{self.label(item.payload)} has the idempotency key of "
                f"{earlier}, but {'; '.join(found[:3])}. It was not sent. Give it another key, "
                "or list the fields that may differ in idempotency.ignore.",
                code="IDEMPOTENCY_CONFLICT",
            )
