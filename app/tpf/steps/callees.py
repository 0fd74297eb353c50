"""Calls users' functions, and methods of their classes, which are built once per worker."""

import threading
from collections.abc import Callable
from typing import Any

from tpf.flow.bridges import wait_for
from tpf.model.context import Context
from tpf.pipeline.plan import Callee

Bound = Callable[..., Any]
"""Takes a function that makes the `Context`, then the callee's own arguments."""

_instances: dict[type, object] = {}
_lock = threading.RLock()


def _instance(owner: type) -> object:
    """Built on first use, so a constructor that fails is a failed attempt and not a dead worker."""
    if owner not in _instances:
        with _lock:
            if owner not in _instances:
                _instances[owner] = owner()
    return _instances[owner]


def bind(callee: Callee) -> Bound:
    function, owner, parameter = callee.function, callee.owner, callee.context_parameter
    if owner is None and parameter is None:
        return lambda _, *args: function(*args)

    def call(context: Callable[[], Context], *args: Any) -> Any:
        if owner is not None:
            args = (_instance(owner), *args)
        return function(*args, **({parameter: context()} if parameter else {}))

    return call


def bind_blocking(callee: Callee) -> Bound:
    """Like `bind`, and waits for an async callee's result."""
    call = bind(callee)
    if not callee.is_async:
        return call

    async def awaited(*args: Any) -> Any:
        return await call(*args)

    return lambda *args: wait_for(awaited(*args))
