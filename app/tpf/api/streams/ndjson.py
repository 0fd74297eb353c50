"""Reads inputs from lines of JSON, and writes events as lines of JSON."""

import json
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import AsyncIterator, Iterator

from tpf.api.streams.events import Event
from tpf.api.streams.ingest import Input
from tpf.model.errors import InvalidData
from tpf.pipeline.shapes import Shape
from tpf.runtime.submission import LARGEST_INPUT

_KEY = "idempotencyKey"
_PUNCTUATION = re.compile(r"\s*[{:,]\s*")
_decode = json.JSONDecoder().raw_decode


async def read_inputs(
    chunks: AsyncIterator[bytes], shape: Shape, stream_key: str | None
) -> AsyncIterator[list[Input]]:
    """Blank lines are counted and skipped. `stream_key` gives a key to each line that has none."""
    number = 0
    owns_key = not shape.fields or bool({_KEY, "idempotency_key"}.intersection(shape.fields))
    async for lines in _lines(chunks):
        if number == 0 and lines[0].startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raise InvalidData("The body is UTF-16. Save it as UTF-8.")
        batch = []
        for line in lines:
            number += 1
            key = stream_key and f"{stream_key}:{number}"
            if len(line) > LARGEST_INPUT:
                batch.append(Input(number, line))
            elif line := line.removeprefix(BOM_UTF8).strip():
                plain = Input(number, line, key)
                batch.append(_unwrapped(plain, line, owns_key) if _KEY.encode() in line else plain)
        yield batch


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[list[bytes]]:
    """Of a line that is too long, only enough is kept to show that it is."""
    rest = bytearray()
    async for chunk in chunks:
        lines = chunk.split(b"\n")
        if len(rest) <= LARGEST_INPUT:
            rest += lines[0]
        if len(lines) > 1:
            lines[0] = bytes(rest)
            rest = bytearray(lines.pop())
            yield lines
    if rest:
        yield [bytes(rest)]


def _unwrapped(plain: Input, line: bytes, owns_key: bool) -> Input:
    try:
        value = json.loads(text := line.decode())
    except (ValueError, RecursionError):
        return plain  # Checking it says what is wrong.
    if not isinstance(value, dict) or _KEY not in value:
        return plain
    if value.keys() == {_KEY, "input"} and isinstance(value[_KEY], str):
        return Input(plain.line, dict(_members(text))["input"].encode(), value[_KEY])
    if owns_key and value.keys() != {_KEY, "input"}:
        return plain
    form = f'{{"{_KEY}": "TEXT", "input": ...}}'
    return Input(plain.line, InvalidData(f"A line with a key is written {form}."))


def _members(text: str) -> Iterator[tuple[str, str]]:
    """The members of a valid object, each value as it is written, so that no digit is lost."""
    at = 0
    while before_name := _PUNCTUATION.match(text, at):
        name, at = _decode(text, before_name.end())
        colon = _PUNCTUATION.match(text, at)
        assert colon is not None
        _, at = _decode(text, colon.end())
        yield name, text[colon.end() : at]


def line_of(event: Event) -> bytes:
    head = f'{{"event":"{event.event}"'
    if event.line:
        head += f',"line":{event.line}'
    if event.execution_id:
        head += f',"executionId":"{event.execution_id}"'
    match event.event:
        case "accepted":
            head += ',"duplicate":true' if event.duplicate else ',"duplicate":false'
        case "result":
            head += ',"more":true' * event.more + f',"rejected":{event.count}' * bool(event.count)
            return b'%s,"items":[%s]}\n' % (head.encode(), b",".join(event.items))
        case "item":
            return b'%s,"item":%s}\n' % (head.encode(), event.items[0])
        case "dropped":
            head += f',"count":{event.count}'
        case "error":
            head += f',"code":{json.dumps(event.code)},"message":{json.dumps(event.message)}'
    return f"{head}}}\n".encode()
