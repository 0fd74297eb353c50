"""The ways in which a group's items become bytes: a format, or a user's mapper."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from pydantic_core import to_json

from tpf.formats.options import WriteOptions
from tpf.formats.unpacking import TABLE_FORMATS
from tpf.formats.writing import open_writer, outer_compression
from tpf.model.errors import PermanentError

Write = Callable[[bytes], None]


class Renderer(Protocol):
    content_type: str | None

    def add(self, item: Any) -> None: ...

    def size_with(self, item: Any) -> int:
        """Bytes so far, before compression. Called after each `add`, or else never."""

    def close(self) -> Mapping[str, str]:
        """Writes the rest, and returns the object's metadata."""


class Formatted:
    """Records in the target's `payload.format`; bytes and text as they are."""

    content_type: str | None = None

    def __init__(self, options: WriteOptions, write: Write, columns: Sequence[type] = ()) -> None:
        """What it writes is not yet compressed, unless the format does that inside."""
        if outer_compression(options):
            options = options.model_copy(update={"compression": None})
        self._writer = open_writer(options, write, columns)
        self._holds_items = options.format in TABLE_FORMATS
        self._held = 0

    def add(self, item: Any) -> None:
        self._writer.add(item)

    def size_with(self, item: Any) -> int:
        if not self._holds_items:
            return self._writer.size
        if type(item).__module__ == "pyarrow.lib":
            self._held += item.nbytes
        else:
            self._held += len(to_json(item, bytes_mode="base64", fallback=str))
        return self._held

    def close(self) -> Mapping[str, str]:
        self._writer.close()
        return {}


def _chunk(value: object, method: str) -> bytes | str:
    if isinstance(value, bytes | str):
        return value
    if value is None:
        return b""
    raise PermanentError(
        f"The output mapper's {method} returned {type(value).__name__}, but must return bytes."
    )


def _optional(renderer: object, name: str) -> Any:
    found = getattr(renderer, name, None)
    return found() if callable(found) else found


class Streamed(Formatted):
    """What a mapper's `open_group` returned."""

    def __init__(self, options: WriteOptions, write: Write, renderer: Any) -> None:
        super().__init__(options, write)
        self._renderer = renderer
        self.content_type = _optional(renderer, "content_type")

    def add(self, item: Any) -> None:
        self._writer.add(_chunk(self._renderer.on_item(item), "on_item"))

    def close(self) -> Mapping[str, str]:
        self._writer.add(_chunk(_optional(self._renderer, "on_close"), "on_close"))
        self._writer.close()
        metadata = _optional(self._renderer, "final_metadata") or {}
        return {str(name): str(value) for name, value in metadata.items()}


class Collected(Formatted):
    """A mapper's `render`, which gets the whole group at once."""

    def __init__(
        self, options: WriteOptions, write: Write, render: Callable[[list[Any]], object]
    ) -> None:
        super().__init__(options, write)
        self._render = render
        self._holds_items = True
        self._items: list[Any] = []

    def add(self, item: Any) -> None:
        self._items.append(item)

    def close(self) -> Mapping[str, str]:
        self._writer.add(_chunk(self._render(self._items), "render"))
        return super().close()
