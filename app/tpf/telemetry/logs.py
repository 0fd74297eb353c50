"""Structured logs on stderr. An event has a stable name and ids, never a payload or a secret."""

import sys
from functools import cache
from typing import Any

_settings = {"format": None, "level": "info"}


def configure(log_format: str | None, level: str = "info") -> None:
    _settings.update(format=log_format, level=level)
    logger.cache_clear()


def enabled(level: str) -> bool:
    return level != "info" or _settings["level"] == "info"


@cache
def logger() -> Any:
    """structlog is imported by the first event, since a quiet run need not pay for it."""
    import structlog

    console = (_settings["format"] or ("console" if sys.stderr.isatty() else "json")) == "console"
    renderers: list[Any] = [structlog.processors.format_exc_info]
    if console:
        renderers.append(
            structlog.dev.ConsoleRenderer(
                colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
            )
        )
    else:
        renderers.append(structlog.processors.JSONRenderer(default=str))
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            *renderers,
        ],
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    return structlog.get_logger().bind()


def info(event: str, **fields: Any) -> None:
    if enabled("info"):
        logger().info(event, **fields)


def warning(event: str, **fields: Any) -> None:
    logger().warning(event, **fields)


def error(event: str, **fields: Any) -> None:
    logger().error(event, **fields)
