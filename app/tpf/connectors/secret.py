"""Secrets, which a pipeline file only names: by a variable or by a file."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import Field
from pydantic.alias_generators import to_camel

from tpf.model.errors import Outage
from tpf.model.section import Section

Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Endpoint = Annotated[str, Field(pattern=r"^https?://[^\s?#@]+$")]
"""A URL with no room for a secret: no user and no query."""


def at_most_one(section: Section, *fields: str, required: bool = False) -> str | None:
    """The one of these alternative fields that is set."""
    chosen = [name for name in fields if getattr(section, name)]
    if len(chosen) > 1:
        raise ValueError(f"set only one of {', '.join(map(to_camel, chosen))}")
    if required and not chosen:
        raise ValueError(f"set one of {', '.join(map(to_camel, fields))}")
    return chosen[0] if chosen else None


def read_secret(config: Section, name: str, base: Path) -> str | None:
    """The secret that the field `<name>_env` or `<name>_file` points to, if either is set.

    Errors name the setting and not its value, which may be the secret itself, put there by mistake.
    """
    if variable := getattr(config, f"{name}_env"):
        if secret := os.environ.get(variable):
            return secret
        raise Outage(f"The variable that {to_camel(name)}Env names is not set, or is empty.")
    if file := getattr(config, f"{name}_file"):
        try:
            return (base / Path(file).expanduser()).read_text("utf-8-sig").rstrip("\r\n")
        except OSError as error:
            reason = error.strerror
        except UnicodeError:
            reason = "it is not UTF-8 text"
        raise Outage(f"Cannot read the file that {to_camel(name)}File names: {reason}.")
    return None
