"""Binds `records` mode and table targets."""

from typing import TYPE_CHECKING

from tpf.pipeline.config.publish import TargetConfig
from tpf.pipeline.plan import InputForm, Plan
from tpf.runtime.inputs import ObjectInput

if TYPE_CHECKING:
    from tpf.connectors.iceberg.catalog import TablePlace
    from tpf.runtime.pipeline import Pipeline


def attach(pipeline: "Pipeline") -> None:
    plan, worker = pipeline.plan, pipeline.worker
    if plan.input.form in (InputForm.RECORDS, InputForm.BATCHES):
        from tpf.runtime.record_input import RecordInput

        assert isinstance(pipeline.input, ObjectInput)
        pipeline.input = RecordInput(plan.input, pipeline.input, worker.database)
    if plan.output is not None and plan.output.target.kind == "table":
        from tpf.runtime.table_output import bind_table

        patience = worker.settings.lease_seconds
        place = place_of(plan, plan.output.target, worker.database.url, patience)
        bind_table(pipeline, plan.output, place)


def place_of(plan: Plan, target: TargetConfig, database_url: str, patience: float) -> "TablePlace":
    from tpf.connectors.iceberg.catalog import TablePlace

    return TablePlace(
        target.table or "",
        target.location["warehouse"],
        target.catalog,
        plan.config.connection(target),
        base=plan.file.parent,
        database_url=database_url,
        patience=patience,
    )
