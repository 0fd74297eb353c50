"""What a supervisor tells a worker process at its start, and what the exit status tells back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from tpf.model.errors import UsageError
from tpf.pipeline.plan import Plan
from tpf.runtime.registration import Registered, key_shape
from tpf.settings import Settings

UNFIT = 78
"""The pipeline files no longer load."""
LITTERED = 79
"""It drained, and may have left staging behind."""


@dataclass(frozen=True, slots=True)
class Orders:
    worker_id: UUID
    settings: Settings
    pooled: bool
    patience: float
    log_level: str
    pipelines: dict[str, tuple[int, dict[str, int], UUID | None, dict[str, Any]]]
    """By name: what `Registered` holds, and the settings that its keys derive from."""

    def register(self, plans: Sequence[Plan]) -> list[Registered]:
        for plan in plans:
            if plan.name not in self.pipelines or self.pipelines[plan.name][3] != key_shape(plan):
                raise UsageError(f"{plan.file} was edited in a way that needs a restart of tpf.")
        return [Registered(plan, *self.pipelines[plan.name][:3]) for plan in plans]
