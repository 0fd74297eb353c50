"""One output object, from its items to its staging."""

from collections.abc import Callable, Mapping
from threading import Lock

from tpf.formats.options import WriteOptions
from tpf.formats.writing import open_writer, outer_compression
from tpf.publish.renderers import Renderer, Write
from tpf.publish.target import Draft

Hand = Callable[..., None]
"""Has a part worker call a function, after what it was handed before."""


class Part:
    """Once it has grown past `chunk` bytes, a part worker compresses, hashes and cuts them.

    Records become text on the caller's thread, since a step may reuse an object that it yielded.
    """

    __slots__ = (
        "_chunk",
        "_gathered",
        "_hand",
        "_handed",
        "_metadata",
        "_packer",
        "_size",
        "draft",
        "renderer",
    )

    def __init__(
        self,
        options: WriteOptions,
        open_renderer: Callable[[Write], Renderer],
        open_draft: Callable[[str | None], Draft],
        hand: Hand | None,
        chunk: int,
    ) -> None:
        self._hand, self._chunk, self._handed = hand, chunk, False
        self._gathered: list[bytes] = []
        self._size = 0
        self._metadata: Mapping[str, str] = {}
        self.renderer = open_renderer(self._write)
        self.draft = open_draft(self.renderer.content_type)
        self._packer = None
        if outer_compression(options):
            self._packer = open_writer(
                options.model_copy(update={"format": None}), self.draft.write
            )

    def _write(self, data: bytes) -> None:
        self._size += len(data)
        if self._hand is None or not (self._handed or self._size > self._chunk):
            self._store([data])
            return
        self._gathered.append(data)
        if self._size > self._chunk:
            gathered, self._gathered, self._size, self._handed = self._gathered, [], 0, True
            self._hand(self._store, gathered)

    def _store(self, chunks: list[bytes]) -> None:
        (self._packer.add if self._packer else self.draft.write)(b"".join(chunks))

    def seal(self) -> None:
        """Writes the end of the format."""
        self._metadata = self.renderer.close()

    def finish(self, turn: Lock) -> None:
        """Call it after `seal`, when the part worker has done all that it was handed."""
        if self._gathered:
            self._store(self._gathered)
        if self._packer is not None:
            self._packer.close()
        with turn:
            self.draft.finish(self._metadata)
        del self.renderer  # It points back here, and a cycle would keep the execution in memory.
