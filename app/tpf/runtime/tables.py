"""Binds `records` mode and table targets."""

from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from tpf.pipeline.config.publish import TargetConfig
from tpf.pipeline.plan import InputForm, Plan
from tpf.runtime.inputs import ObjectInput

if TYPE_CHECKING:
    from tpf.connectors.iceberg.catalog import TablePlace
    from tpf.runtime.pipeline import Pipeline


def preload(plan: Plan) -> None:
    """Imports Arrow and pyiceberg while a worker has nothing else to do."""
    target = plan.output.target if plan.output else None
    needed = {
        "tpf.formats.batches": plan.input.form is InputForm.BATCHES,
        "pyarrow.parquet": target and target.payload.format == "parquet",
        "tpf.runtime.table_output": target and target.kind == "table",
    }
    for module in filter(needed.get, needed):
        with suppress(ImportError):  # It is reported where the module is used.
            import_module(module)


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
