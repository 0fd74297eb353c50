"""Streams the objects of a JSON or JSON Lines file, with their line numbers and exact numbers."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import IO, Any

from tpf.formats.csv_lines import BOM, is_longer, lines_of
from tpf.formats.faults import Faults, shown
from tpf.formats.unpacking import Part

_CHUNK = 2**16
_SPACE = re.compile(r"[ \t\r\n]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_Found = Iterator[tuple[int, Any, str]]


def json_objects(part: Part, faults: Faults) -> Iterator[tuple[int, dict[str, Any]]]:
    repeated: list[str] = []

    def build(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            repeated.append(Counter(key for key, _ in pairs).most_common(1)[0][0])
        return found

    decoder = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=build)
    limits = faults.limits
    with part.text() as text:
        by_line = part.format == "jsonl" and not re.match(r"\s*\[\s*[{\]]", text.read(_CHUNK))
    with part.text() as text:
        read = _lines if by_line else _values
        for line, value, source in read(text, decoder, faults, repeated):
            if is_longer(source, limits.max_row_bytes):
                raise faults.past("max_row_bytes", "the record's size", line)
            brackets = source.count("{") + source.count("[")
            if brackets > limits.max_nesting or len(source) * 4 > limits.max_cell_bytes:
                check_limits(value, faults, line)
            if not isinstance(value, dict):
                problem = f"{shown(source)} is not an object, as each record must be."
            elif len(value) > limits.max_columns:
                raise faults.past("max_columns", "the number of columns", line)
            elif repeated:
                problem = f"the key {shown(repeated[0])} appears twice. Keep one."
            elif _SURROGATE.search(source) and _has_half_character(value):
                problem = "a \\u escape stands for half a character."
            else:
                yield line, value
                continue
            faults.bad_row(problem, line, None, {"text": source})


def _lines(text: IO[str], decoder: json.JSONDecoder, faults: Faults, repeated: list[str]) -> _Found:
    for line, whole in enumerate(lines_of(text, faults), 1):
        if len(whole) > faults.limits.max_row_bytes:
            raise faults.past("max_row_bytes", "the line's size", line)
        if source := whole.removeprefix(BOM).strip():
            repeated.clear()
            try:
                value, end = decoder.raw_decode(source)
                if end < len(source):
                    raise json.JSONDecodeError("Extra data", source, end)
            except RecursionError:
                raise faults.past("max_nesting", "the nesting", line) from None
            except (ValueError, ArithmeticError) as error:
                faults.bad_row(_not_json(error, source), line, None, {"text": source})
            else:
                yield line, value, source


def _values(
    text: IO[str], decoder: json.JSONDecoder, faults: Faults, repeated: list[str]
) -> _Found:
    """The items of top-level arrays, and any other top-level values."""
    buffer, at, line = "", 0, 1

    def peek() -> str:
        nonlocal buffer, at, line
        while True:
            end = _SPACE.match(buffer, at).end()  # type: ignore[union-attr]
            line += buffer.count("\n", at, end)
            at = end
            if at < len(buffer):
                return buffer[at]
            buffer, at = text.read(_CHUNK), 0
            if not buffer:
                return ""

    def take() -> tuple[int, Any, str]:
        nonlocal buffer, at, line
        while True:
            repeated.clear()
            failure: Exception | None = None
            try:
                value, end = decoder.raw_decode(buffer, at)
            except RecursionError:
                raise faults.past("max_nesting", "the nesting", line) from None
            except (ValueError, ArithmeticError) as error:
                failure, end = error, getattr(error, "pos", at)
                if "Unterminated" in str(error):
                    end = len(buffer)
            # Near the buffer's end, a failure or a number may only mean that more is to come.
            if end + 32 > len(buffer) and (more := text.read(max(_CHUNK, len(buffer) - at))):
                if end - at > faults.limits.max_row_bytes:
                    raise faults.past("max_row_bytes", "the record's size", line)
                buffer, at = buffer[at:] + more, 0
                continue
            if failure:
                where = line + buffer.count("\n", at, getattr(failure, "pos", at))
                raise faults.error(_not_json(failure, buffer), where)
            start, source, at = line, buffer[at:end], end
            line += source.count("\n")
            return start, value, source

    while first := peek():
        if first != "[":
            yield take()
            continue
        at += 1
        while peek() not in ("]", ""):
            yield take()
            if (mark := peek()) == ",":
                at += 1
            elif mark not in ("]", ""):
                raise faults.error("this is not valid JSON: a comma is missing.", line)
        if not peek():
            raise faults.error("the JSON array is never closed. Is the file cut off?", line)
        at += 1


def _not_json(error: Exception, text: str) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return "a number is too long to read."
    near = text[error.pos : error.pos + 30].splitlines()
    place = f"at {shown(near[0])}" if near else "at its end. Is it cut off?"
    return f"this is not valid JSON ({error.msg.removesuffix(' at')}) {place}"


def check_limits(value: Any, faults: Faults, line: int, depth: int = 1) -> None:
    if isinstance(value, dict | list):
        if depth > faults.limits.max_nesting:
            raise faults.past("max_nesting", "the nesting", line)
        for inner in value.values() if isinstance(value, dict) else value:
            check_limits(inner, faults, line, depth + 1)
    elif isinstance(value, str) and is_longer(value, faults.limits.max_cell_bytes):
        raise faults.past("max_cell_bytes", "a value's size", line)


def _has_half_character(value: Any) -> bool:
    return bool(re.search("[\ud800-\udfff]", json.dumps(value, default=str, ensure_ascii=False)))
