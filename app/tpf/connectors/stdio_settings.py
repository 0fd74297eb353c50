"""The settings of standard input and output."""

from typing import Literal

from tpf.model.section import Section


class Location(Section):
    endpoint: Literal["stdin", "stdout"] | None = None
    """A source is always `stdin`, and a target `stdout`."""
    prefix: Literal[""] = ""


class Config(Section):
    """Standard input and output need no configuration."""
