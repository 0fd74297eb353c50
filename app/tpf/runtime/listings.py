"""Binds the manifest and `onPublished`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tpf.runtime.pipeline import Pipeline


def attach(pipeline: "Pipeline") -> None:
    pass
