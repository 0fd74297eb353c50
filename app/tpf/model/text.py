"""Makes any message fit to be stored and shown."""

from pydantic import ValidationError

from tpf.model.errors import TpfError

LONGEST_MESSAGE = 4000


def storable(text: str) -> str:
    """Postgres text holds neither NUL nor a lone surrogate, so both are spelled out."""
    if len(text) > LONGEST_MESSAGE:
        text = text[:LONGEST_MESSAGE] + "…"
    return text.encode("utf-8", "backslashreplace").decode().replace("\0", "\\x00")


def describe(error: BaseException) -> str:
    """One storable message for any exception, even one that cannot print itself."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        return storable(f"Invalid {error.title}: {field}: {first['msg']}: {first['input']!r:.200}")
    try:
        text = str(error)
    except Exception:
        text = ""
    if isinstance(error, TpfError) and text:
        return storable(text)
    return storable(f"{type(error).__name__}: {text}" if text else type(error).__name__)
