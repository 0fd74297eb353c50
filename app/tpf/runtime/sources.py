"""Binds what becomes of a source object after success."""

from typing import TYPE_CHECKING

from tpf.ingest.filters import Filter
from tpf.ingest.identity import Identity
from tpf.runtime.own_files import own_folders
from tpf.store.clearing import CLEAR

if TYPE_CHECKING:
    from tpf.runtime.pipeline import Pipeline


def attach(pipeline: "Pipeline") -> None:
    plan, store, source = pipeline.plan, pipeline.source, pipeline.plan.input.source
    if source is None or store is None or source.after.strategy == "none":
        # What was still to be cleared when `after` was removed stays where it is.
        pipeline.chores[CLEAR] = lambda batch: [None] * len(batch)
        return
    from tpf.ingest.clearing import Clearer

    identity = Identity(plan.name, plan.input.source_name or "", store, source.identity.fields)
    filter_ = Filter(source, store.prefix, own_folders(plan, store))
    pipeline.chores[CLEAR] = Clearer(pipeline.worker.database, source, store, identity, filter_)
    pipeline.after_success.append(CLEAR)
