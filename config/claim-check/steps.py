"""No step here stores or loads the text: the aspects in pipeline.yaml do."""

from collections.abc import Iterator
from dataclasses import dataclass

import tpf


@dataclass(frozen=True)
class Chunk:
    document: str
    number: int
    text: str


def parse(text: str, ctx: tpf.Context) -> dict:
    return {"docId": ctx.source_key, "text": text}


async def review(document):
    """Stands in for a reviewer. It gets `textRef` in place of `text`, and sends it back."""
    return document


def chunk(document) -> Iterator[Chunk]:
    paragraphs = filter(None, map(str.strip, document.text.replace("\r\n", "\n").split("\n\n")))
    for number, paragraph in enumerate(paragraphs, 1):
        yield Chunk(document.docId, number, paragraph)
