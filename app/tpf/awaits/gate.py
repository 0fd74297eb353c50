"""One await step, bound to the database and to its dispatcher."""

from collections.abc import Callable
from dataclasses import dataclass

from tpf.awaits.dispatcher import Dispatcher
from tpf.awaits.keys import Keys
from tpf.flow.scope import Scope
from tpf.pipeline.config.awaits import AwaitConfig, IdempotencyConfig
from tpf.pipeline.plan import AwaitPlan, StepPlan
from tpf.store.database import Database


@dataclass(frozen=True, slots=True)
class Gate:
    id: int
    index: int
    step: StepPlan
    shapes: AwaitPlan
    config: AwaitConfig
    idempotency: IdempotencyConfig
    keys: Keys
    database: Database
    dispatcher: Dispatcher
    labels: dict[str, str]
    patience: float
    """How long replies may stall before the execution parks."""
    before_seal: Callable[[Scope], None]
    """Raises if the items so far must not be acted on."""

    @property
    def streaming(self) -> bool:
        return self.config.start == "streaming"
