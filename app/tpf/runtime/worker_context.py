"""What one worker process has, for all its pipelines."""

from dataclasses import dataclass
from uuid import UUID

from tpf.flow.watchboard import Watchboard
from tpf.settings import Settings
from tpf.store.database import Database
from tpf.store.hints import Hints


@dataclass(frozen=True, slots=True)
class WorkerContext:
    id: UUID
    settings: Settings
    database: Database
    hints: Hints
    board: Watchboard
