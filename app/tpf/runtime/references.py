"""Binds file services and claim checks around their steps."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tpf.runtime.pipeline import Pipeline


def attach(pipeline: "Pipeline") -> None:
    pass
