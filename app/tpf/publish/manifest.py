"""Stages the listing of an execution's outputs in one target."""

import json
from functools import lru_cache

from tpf.publish.naming import Template
from tpf.publish.publisher import Publisher
from tpf.publish.target import MANIFEST, Publication, Target

_template = lru_cache(64)(Template)


def stage_manifest(
    publisher: Publisher, publication: Publication, target: Target, pipeline: str, source: str
) -> None:
    """One JSON document with an output on each line, written a page at a time."""
    claim, template = publication.claim, _template(target.config.manifest or "")
    family = f"{target.name}.manifest:{template.period(claim)}"
    if not claim.outdated:
        publication.families.append(family)
    key = template.render(claim, source)
    draft = publisher.draft(publication, target, key, family, "application/json")
    draft.items = MANIFEST
    try:
        head = {"pipeline": pipeline, "executionId": str(claim.id), "sourceKey": claim.source_key}
        draft.write(f'{json.dumps(head)[:-1]}, "outputs": ['.encode())
        separator = "\n"
        for page in publication.outputs.pages():
            lines = []
            for output in page:
                if output.target == target.name:
                    entry = {
                        "key": output.staged.key,
                        "address": target.store.address(output.staged.key),
                        "sizeBytes": output.size,
                        "items": output.items,
                        "checksum": output.checksum,
                        "contentType": output.staged.content_type,
                    }
                    lines.append(separator + json.dumps(entry))
                    separator = ",\n"
            draft.write("".join(lines).encode())
        draft.write(b"\n]}\n")
        draft.finish({})
    except BaseException:
        draft.abort()
        raise
