"""Reads a user's function: how to call it, what it takes and what it gives."""

import inspect
from collections import abc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import NoneType, SimpleNamespace
from typing import Any, get_args, get_origin, get_type_hints

from tpf.model.context import Context
from tpf.pipeline.annotations import alternatives, unwrap
from tpf.pipeline.plan import Callee
from tpf.pipeline.user_code import Unusable

UNSTATED: Any = inspect.Parameter.empty

_SYNC_STREAMS = (abc.Iterator, abc.Iterable, abc.Generator)
_ASYNC_STREAMS = (abc.AsyncIterator, abc.AsyncIterable, abc.AsyncGenerator)


@dataclass(frozen=True, slots=True)
class Signature:
    callee: Callee
    takes: tuple[Any, ...]
    """The annotation of each argument; for a stream, that of its items."""
    gives: Any
    takes_stream: bool
    gives_stream: bool

    @property
    def states_input(self) -> bool:
        return self.takes[0] is not UNSTATED and self.takes[0] is not Any

    @property
    def may_skip(self) -> bool:
        return NoneType in alternatives(self.gives)


def read_signature(
    path: str, found: Any, methods: Sequence[str], arguments: int, names: Mapping[str, Any]
) -> Signature:
    """`found` is a function, or has one of `methods`. Annotations may also use `names`."""
    owner, function = _callable(path, found, methods)
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        raise Unusable(f"{path} has no signature.", "Wrap it in a function of your own.") from None
    parameters = list(signature.parameters.values())[1 if owner else 0 :]
    scope = getattr(inspect.unwrap(_code_of(function)), "__globals__", {})
    hints = {each.name: _evaluate(path, each.annotation, scope, names) for each in parameters}
    context = next((name for name, hint in hints.items() if _is_context(name, hint)), None)
    given = [each for each in parameters if each.name != context]
    _check_arguments(path, parameters, given, arguments)

    takes = [hints[each.name] for each in given[:arguments]]
    takes += takes[-1:] * (arguments - len(takes))
    takes_origin, takes[0] = _stream(takes[0])
    gives_origin, gives = _stream(_evaluate(path, signature.return_annotation, scope, names))
    code = _code_of(function)
    is_async = inspect.iscoroutinefunction(code) or inspect.isasyncgenfunction(code)
    yields = inspect.isgeneratorfunction(code) or inspect.isasyncgenfunction(code)
    if yields and not gives_origin and gives is not UNSTATED:
        stream = "AsyncIterator" if is_async else "Iterator"
        raise Unusable(f"{path} yields, but is not annotated so.", f"Return {stream}[...].")
    if takes_origin and (takes_origin in _ASYNC_STREAMS) != is_async:
        hint = "An async def takes an AsyncIterator, and a plain def an Iterator."
        raise Unusable(f"{path} takes the wrong kind of stream.", hint)
    if gives_origin in _ASYNC_STREAMS and not inspect.isasyncgenfunction(code):
        raise Unusable(f"{path} gives an async stream.", "Make it an async def that yields.")
    callee = Callee(path, owner, function, is_async, context, takes_origin in _ASYNC_STREAMS)
    return Signature(callee, tuple(takes), gives, bool(takes_origin), bool(gives_origin) or yields)


def _callable(path: str, found: Any, methods: Sequence[str]) -> tuple[type | None, Any]:
    method = next((name for name in methods if callable(getattr(found, name, None))), None)
    if not isinstance(found, type):
        if method or callable(found):
            return None, getattr(found, method) if method else found
        raise Unusable(f"{path} cannot be called.", "Name a function or a class.")
    if method is None:
        raise Unusable(f"the class {path} has no method {' or '.join(methods)}.", "")
    function = getattr(found, method)
    if isinstance(inspect.getattr_static(found, method), staticmethod | classmethod):
        return None, function
    try:
        inspect.signature(found).bind()
    except TypeError as error:
        hint = "Give its parameters defaults: tpf builds it once per worker."
        raise Unusable(f"{path} cannot be built with no arguments: {error}.", hint) from None
    return found, function


def _code_of(function: Any) -> Any:
    function = getattr(function, "func", function)
    is_object = not inspect.isroutine(function) and not hasattr(function, "__wrapped__")
    return type(function).__call__ if is_object else function


def _check_arguments(
    path: str, parameters: list[inspect.Parameter], given: list[inspect.Parameter], count: int
) -> None:
    wanted = "one argument" if count == 1 else f"{count} arguments"
    context = {each.name: None for each in parameters if each not in given}
    try:
        inspect.Signature(parameters).bind(*[None] * count, **context)
    except TypeError as error:
        hint = f"It is called with {wanted}, and may add ctx: tpf.Context after that."
        raise Unusable(f"{path} cannot be called: {error}.", hint) from None


def _is_context(name: str, hint: Any) -> bool:
    return Context in alternatives(hint) or (name == "ctx" and hint is UNSTATED)


def _evaluate(path: str, annotation: Any, scope: dict[str, Any], names: Mapping[str, Any]) -> Any:
    if annotation is UNSTATED:
        return annotation
    holder = SimpleNamespace(__annotations__={"it": annotation})
    try:
        return get_type_hints(holder, {**names, **scope}, include_extras=True)["it"]
    except Exception as error:
        hint = "Import the type when the module runs, and not only under TYPE_CHECKING."
        raise Unusable(f"an annotation of {path} cannot be read: {error}.", hint) from None


def _stream(annotation: Any) -> tuple[Any, Any]:
    """The kind of stream, if it is one, and the annotation of one item."""
    bare = unwrap(annotation)
    origin = get_origin(bare) or bare
    if origin in _SYNC_STREAMS + _ASYNC_STREAMS:
        return origin, next(iter(get_args(bare)), UNSTATED)
    return None, annotation
