"""Moves large fields of passing items to the repository, and back."""

import copy
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from pydantic import BaseModel

from tpf.flow.scope import Scope, Stream
from tpf.model.errors import InvalidData, PermanentError
from tpf.payloads.materializer import Materializer
from tpf.pipeline.plan import ClaimCheck

LARGEST_FIELD = 1 << 30


class ClaimChecks:
    """A stage. It acts on the items that are instances of `kinds`, and fails as step `index`."""

    def __init__(
        self,
        checks: Sequence[ClaimCheck],
        kinds: tuple[type, ...],
        index: int,
        materializer: Materializer,
    ) -> None:
        self._checks = checks
        self._kinds = kinds
        self._index = index
        self._materializer = materializer

    def __call__(self, upstream: Stream, scope: Scope) -> Stream:
        with closing(upstream):
            for origin, item in upstream:
                try:
                    for check in self._checks:
                        if isinstance(item, check.record) and isinstance(item, self._kinds):
                            move = self._store if check.action == "reference" else self._load
                            item = move(check, item)
                except Exception as error:
                    raise scope.stop(error, self._index, origin) from error
                yield origin, item

    def _store(self, check: ClaimCheck, item: Any) -> Any:
        if (value := getattr(item, check.field)) is None:
            return item
        data = value.encode(errors="surrogatepass") if check.is_text else bytes(value)
        if len(data) > LARGEST_FIELD:
            raise PermanentError(
                f'"{check.field}" is {len(data):,} bytes; a referenced field holds at most '
                f"{LARGEST_FIELD:,}. Pass it on as a file instead.",
                code="TOO_LARGE",
            )
        if check.is_text:
            reference = self._materializer.repository.put(data, "text/plain", "string")
        else:
            reference = self._materializer.repository.put(data, "application/octet-stream", "bytes")
        return _changed(item, {check.field: None, check.ref_field: reference})

    def _load(self, check: ClaimCheck, item: Any) -> Any:
        reference = getattr(item, check.ref_field)
        if reference is None or getattr(item, check.field) is not None:
            return item
        data = self._materializer.read(reference, LARGEST_FIELD)
        try:
            value = data.decode(errors="surrogatepass") if check.is_text else data
        except UnicodeDecodeError:
            message = f'{reference.key} is not UTF-8 text, so it cannot fill "{check.field}".'
            raise InvalidData(message) from None
        return _changed(item, {check.field: value})


def _changed(item: Any, values: dict[str, Any]) -> Any:
    """A copy, made without the type's validators: they would see a half-empty value."""
    if isinstance(item, BaseModel):
        return item.model_copy(update=values)
    if hasattr(item, "_replace"):
        return item._replace(**values)
    item = copy.copy(item)
    for name, value in values.items():
        object.__setattr__(item, name, value)
    return item
