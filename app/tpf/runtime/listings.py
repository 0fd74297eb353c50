"""Binds the manifest and `onPublished`."""

from functools import partial
from typing import TYPE_CHECKING

from tpf.flow.scope import Scope, Stream
from tpf.model.published import PublishedObject
from tpf.publish.manifest import stage_manifest
from tpf.publish.naming import REPLACED
from tpf.publish.target import MANIFEST, Publication
from tpf.steps.callees import Bound, bind_blocking

if TYPE_CHECKING:
    from tpf.runtime.pipeline import Output, Pipeline


def attach(pipeline: "Pipeline") -> None:
    output = pipeline.plan.output
    if output is None or pipeline.output is None:
        return
    plans = [plan for plan in (output, output.rejects) if plan and plan.target.kind == "object"]
    if listed := [plan.target_name for plan in plans if plan.target.manifest]:
        pipeline.output = partial(_with_manifests, pipeline, pipeline.output, listed)
    if hooks := {p.target_name: bind_blocking(p.on_published) for p in plans if p.on_published}:
        pipeline.on_published = partial(_announce, pipeline, hooks)


def _with_manifests(
    pipeline: "Pipeline",
    stage: "Output",
    targets: list[str],
    stream: Stream,
    scope: Scope,
    publication: Publication,
    source: str,
) -> None:
    stage(stream, scope, publication, source)
    publisher = pipeline.publisher
    for name in targets:
        stage_manifest(publisher, publication, publisher.targets[name], pipeline.plan.name, source)


def _announce(
    pipeline: "Pipeline", hooks: dict[str, Bound], scope: Scope, publication: Publication
) -> None:
    context, claim = partial(scope.context, len(pipeline.plan.steps)), publication.claim
    for output in publication.outputs:
        # A loader must not take an outdated version's output after the latest one's.
        if output.target in hooks and output.items != MANIFEST and output.family != REPLACED:
            store, staged = pipeline.publisher.targets[output.target].store, output.staged
            published = PublishedObject(
                target=output.target,
                provider=store.provider,
                container=store.container,
                key=staged.key,
                address=store.address(staged.key),
                size_bytes=output.size,
                items=output.items,
                checksum=output.checksum,
                content_type=staged.content_type,
                metadata=staged.metadata,
                execution_id=str(claim.id),
                source_key=claim.source_key,
            )
            hooks[output.target](context, published)
