"""One await step, bound to the database and to its dispatcher."""

from collections.abc import Callable
from dataclasses import dataclass

from tpf.awaits.dispatcher import Dispatcher
from tpf.awaits.keys import Keys
from tpf.flow.scope import Scope, Stage, Totals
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
    for_branches: bool = False
    """It follows step `index`, and waits for that step's required branches."""
    then: tuple[Stage, ...] = ()
    """What comes between this await and the next step, also when it is resumed."""

    def totals(self, scope: Scope) -> Totals:
        return Totals() if self.for_branches else scope.totals[self.index]

    @property
    def streaming(self) -> bool:
        return self.config.start == "streaming"
