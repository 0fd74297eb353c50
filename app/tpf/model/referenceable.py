"""Marks a field of a Python type as one that may be kept in the repository."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Referenceable:
    """Used as `text: Annotated[str | None, tpf.Referenceable("text_ref")]`."""

    ref_field: str
    """The `PayloadRef | None` field beside it that points to the stored value."""
