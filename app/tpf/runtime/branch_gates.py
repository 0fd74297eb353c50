"""Binds a step's required branches as an await that follows the step."""

from dataclasses import replace
from typing import TYPE_CHECKING

from tpf.awaits.dispatcher import Dispatcher
from tpf.awaits.gate import Gate
from tpf.awaits.keys import Keys
from tpf.links.branches import BranchTransport, Offer
from tpf.pipeline.config.awaits import AwaitConfig, IdempotencyConfig, TransportConfig
from tpf.pipeline.plan import AwaitPlan, Cardinality
from tpf.runtime.gates import NO_TIMEOUT, PATIENCE
from tpf.store.branches import TRANSPORT, WINDOW
from tpf.store.dispatch import Limits

if TYPE_CHECKING:
    from tpf.runtime.pipeline import Pipeline


def bind_branch_gate(pipeline: "Pipeline", name: str, index: int) -> Gate:
    """Nothing is sent before the unit is sealed, so each child's item is fixed for good."""
    worker, plan, gate_id = pipeline.worker, pipeline.plan, pipeline.gate_ids[name]
    step = plan.steps[index]
    transport = BranchTransport(worker.database, gate_id, plan.name, step)
    idempotency = IdempotencyConfig(scope="execution")
    labels = {"pipeline": plan.name, "step": name, "transport": TRANSPORT}
    limits = Limits(NO_TIMEOUT, WINDOW, None, None)
    return Gate(
        id=gate_id,
        index=index,
        step=replace(
            step,
            config=step.config.model_copy(update={"on_timeout": "fail"}),
            cardinality=Cardinality.ONE_TO_ONE,
            accepts=(Offer,),
            bypassed=True,
        ),
        shapes=AwaitPlan(transport.shape, transport.shape, step.leaves, None, None, None),
        config=AwaitConfig(transport=TransportConfig(type=TRANSPORT)),
        idempotency=idempotency,
        keys=Keys(plan.name, name, idempotency, transport.shape),
        database=worker.database,
        dispatcher=Dispatcher(
            worker.database, worker.hints, worker.id, gate_id, limits, transport, labels
        ),
        labels=labels,
        patience=PATIENCE,
        before_seal=pipeline.check_rejects,
        for_branches=True,
    )
