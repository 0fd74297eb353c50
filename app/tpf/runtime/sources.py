"""Binds grouped selection, and what becomes of a source object after success."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tpf.runtime.pipeline import Pipeline


def attach(pipeline: "Pipeline") -> None:
    pass
