"""Binds a plan's output to a table."""

from typing import TYPE_CHECKING, cast

from tpf.connectors.iceberg.catalog import TablePlace
from tpf.connectors.protocol import Store
from tpf.flow.scope import Scope, Stream
from tpf.pipeline.plan import OutputPlan
from tpf.publish.table_rows import TableRows
from tpf.publish.table_store import TableStore
from tpf.publish.target import Publication, Target
from tpf.runtime.outputs import ObjectOutput
from tpf.runtime.record_input import RecordInput

if TYPE_CHECKING:
    from tpf.runtime.pipeline import Pipeline


def bind_table(pipeline: "Pipeline", output: OutputPlan, place: TablePlace) -> None:
    worker, plan, name = pipeline.worker, pipeline.plan, output.target_name
    patience = worker.settings.lease_seconds
    store = TableStore(place, output.target.mode, worker.database, worker.id, patience)
    config = output.target.model_copy(update={"on_conflict": "overwrite"})
    pipeline.publisher = pipeline.publisher.with_target(Target(name, config, cast(Store, store)))
    objects = ObjectOutput(plan, output, worker.database, pipeline.publisher)
    records = pipeline.input if isinstance(pipeline.input, RecordInput) else None

    def stage(stream: Stream, scope: Scope, publication: Publication, source: str) -> None:
        rows = TableRows(plan.result.classes, config.partition_by)
        source_key = records.source_keys(scope) if records else lambda _: scope.claim.source_key
        for origin, item in stream:
            rows.add(source_key(origin), item)
        # Before the table is touched: an input that fails must add no column to it.
        pipeline.check_rejects(scope)
        store.stage_rows(rows, scope, publication, name)
        if output.rejects is not None:
            objects.stage_rejects(output.rejects, scope, publication, source)

    pipeline.output = stage
