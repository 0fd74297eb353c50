"""Structured logs on stderr. An event has a stable name and ids, never a payload or a secret.

A message can quote a cell, so two fields are handled here. `error` is an exception or its message:
a server logs only an outage's, and leaves the rest to the database; `tpf run` shows it to the
person who ran it. `exc_info` is an exception, of which the type and the frames are logged.
"""

import json
import logging
import select
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any, NoReturn

from pydantic_core import to_json

from tpf.model.errors import Outage, UsageError

Event = dict[str, Any]

_format: str | None = None
_serving = True


def configure(log_format: str | None, level: str = "info") -> None:
    """`level` is `info` for a server, and `warning` for a command that ends with a summary."""
    global _format, _serving
    _format, _serving = log_format, level == "info"
    _renderer.cache_clear()
    # As the last resort, it leaves alone any logging that the user's own code sets up.
    logging.lastResort = _LibraryHandler()


def enabled(level: str) -> bool:
    return _serving or level != "info"


def info(event: str, **fields: Any) -> None:
    if _serving:
        _write(_line("info", event, _discreet(fields)))


def warning(event: str, **fields: Any) -> None:
    _write(_line("warning", event, _discreet(fields)))


def error(event: str, **fields: Any) -> None:
    _write(_line("error", event, _discreet(fields)))


def info_each(event: str, shared: Event, each: Iterable[Event]) -> None:
    """`info` for a burst, where a clock reading and a write per line would add up."""
    if not _serving:
        return
    render, block = _renderer(), ""
    head = {"timestamp": datetime.now(UTC).isoformat(), "level": "info", "event": event, **shared}
    for fields in each:
        line = render(head | fields) + "\n"
        # Several processes share stderr, and a pipe keeps only short writes whole.
        if len(block) + len(line) > select.PIPE_BUF:
            _write(block)
            block = ""
        block += line
    _write(block)


@cache
def logger() -> Any:
    """`ctx.log`. What a user's step passes to it is written as it is."""
    import structlog

    def emit(_: object, __: str, event: Any) -> NoReturn:
        _write(_line(event.pop("level"), str(event.pop("event", "")), event))
        raise structlog.DropEvent

    builtin = structlog.processors
    return structlog.wrap_logger(
        None, [builtin.add_log_level, builtin.format_exc_info, emit]
    ).bind()


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            message = record.getMessage().strip()
        except Exception:
            message = str(record.msg)
        if record.name == "asyncio":  # Its further lines quote exceptions and arguments.
            message = message.partition("\n")[0].partition("(")[0]
        fields: Event = {"logger": record.name, "message": message}
        fields["exc_info"] = record.exc_info and record.exc_info[1]
        _write(_line(record.levelname.lower(), "library.log", _discreet(fields)))


def _discreet(fields: Event) -> Event:
    if (cause := fields.pop("error", None)) is not None:
        if isinstance(cause, Outage | UsageError) or (isinstance(cause, str) and not _serving):
            fields["error"] = str(cause)
        elif isinstance(cause, BaseException):
            fields["error"] = type(cause).__name__
    raised = fields.pop("exc_info", None)
    if raised := sys.exception() if raised is True else raised:
        fields["exception"] = _frames(raised, set()).rstrip()
    return fields


def _frames(raised: BaseException, seen: set[int]) -> str:
    """A traceback without messages."""
    seen.add(id(raised))
    earlier = [raised.__cause__ or (None if raised.__suppress_context__ else raised.__context__)]
    if isinstance(raised, BaseExceptionGroup):
        earlier += raised.exceptions
    text = f"{type(raised).__qualname__} at:\n{''.join(traceback.format_tb(raised.__traceback__))}"
    for cause in earlier:
        if cause is not None and id(cause) not in seen and len(seen) < 10:
            text += f"From {_frames(cause, seen)}"
    return text


def _line(level: str, event: str, fields: Event) -> str:
    stamp = datetime.now(UTC).isoformat()
    return _renderer()({"timestamp": stamp, "level": level, "event": event, **fields}) + "\n"


def _json(event: Event) -> str:
    try:
        return to_json(event, ensure_ascii=True, fallback=str, inf_nan_mode="strings").decode()
    except ValueError:  # Lone surrogates, and bytes that are not text.
        return json.dumps(event, default=str, skipkeys=True)


@cache
def _renderer() -> Callable[[Event], str]:
    if (_format or ("console" if sys.stderr.isatty() else "json")) == "json":
        return _json
    from structlog.dev import ConsoleRenderer, plain_traceback

    console = ConsoleRenderer(
        colors=sys.stderr.isatty(), sort_keys=False, exception_formatter=plain_traceback
    )

    def render(event: Event) -> str:
        for name, value in event.items():
            # A file's name must not steer the terminal.
            if isinstance(value, str) and name != "exception" and not value.isprintable():
                event[name] = repr(value)[1:-1]
        return console(None, "", event)

    return render


def _write(text: str) -> None:
    with suppress(OSError, ValueError):  # A closed or full log must not stop the work.
        sys.stderr.write(text)
        sys.stderr.flush()
