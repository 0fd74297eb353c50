"""Workload A's step, on a value that a caller streams in."""

from pydantic import BaseModel


class Note(BaseModel):
    text: str


def upper(note: Note) -> Note:
    return Note(text=note.text.upper())
