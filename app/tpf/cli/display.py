"""Presents users' text and figures on a terminal."""

import os
import re
from collections.abc import Iterable

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """Spells out the characters that a terminal would obey."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    """As `plain`, so that a name cannot pass for a further line or column either."""
    return plain(text).replace("\n", "\\n").replace("\t", "\\t")


def lines(texts: Iterable[str], indent: str = "") -> str:
    return f"\n{indent}".join(map(one_line, texts))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def short_path(address: str) -> str:
    return address.removeprefix(os.getcwd().rstrip("/") + "/")
