"""Opens the transport of an await step whose replies come from outside."""

from tpf.model.errors import UsageError
from tpf.pipeline.plan import StepPlan
from tpf.runtime.registration import Registered
from tpf.runtime.worker_context import WorkerContext
from tpf.transports.protocol import Transport


def open_transport(worker: WorkerContext, pipeline: Registered, step: StepPlan) -> Transport:
    assert step.config.await_ is not None
    raise UsageError(f'There is no transport "{step.config.await_.transport.type}".')
