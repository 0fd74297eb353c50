"""Records with several references, and claim checks on Python types."""

import json
from uuid import UUID

PIPELINE = """
appName: invoices
connectors:
  local-files: {provider: filesystem.objects, version: 1}
sources:
  inbox: {kind: object, provider: filesystem, binding: local-files, location: {root: ./inbox}}
input:
  from: inbox
  selection: {mode: together, keys: {invoice: a/doc.txt, catalogue: b/doc.txt}}
types:
  InvoiceFiles:
    fields:
      - [documentId, uuid]
      - [originalFilename, string]
      - [invoice, payload_ref]
      - [catalogue, payload_ref]
    mappings:
      file:
        type: steps.Files
        options: {fields: [documentId, originalFilename, invoice, catalogue], maxBytes: 10}
  Stamped:
    fields:
      - [documentId, uuid]
      - [invoice, payload_ref]
      - [note, string]
      - [stamp, payload_ref]
      - {name: extra, type: payload_ref, optional: true}
    mappings:
      file:
        type: steps.Stamp
        options:
          target: outbox
          publishFields: [stamp, extra]
          carryFields: [documentId, invoice]
  Filed:
    fields: [[documentId, uuid], [invoice, payload_ref], [stamp, payload_ref]]
    mappings:
      file: {type: steps.Half, options: {materializeFields: [stamp]}}
publish:
  outbox: {kind: object, provider: filesystem, binding: local-files, location: {root: ./outbox}}
steps:
  - {name: Label, service: steps.label, output: InvoiceFiles}
  - {name: Stamp, service: steps.stamp, input: InvoiceFiles, output: Stamped}
  - {name: File, service: steps.file, input: Stamped, output: Filed}
  - {name: Sum up, service: steps.sum_up, input: Filed}
"""
STEPS = """
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID
from pydantic import BaseModel
import tpf

@dataclass
class Pair:
    invoice: tpf.PayloadRef
    catalogue: tpf.PayloadRef

class Files(BaseModel):
    document_id: UUID
    original_filename: str
    invoice: Path
    catalogue: Path

@dataclass
class Stamp:
    note: str
    stamp: Path
    extra: Path | None = None

@dataclass
class Half:
    document_id: UUID
    invoice: tpf.PayloadRef
    stamp: Path

def label(pair: Pair) -> dict:
    return {"documentId": UUID(int=7), "originalFilename": "in.txt", **vars(pair)}

def stamp(files: Files) -> Stamp:
    out = files.invoice.with_name(files.original_filename)
    out.write_text(files.invoice.read_text() + files.catalogue.read_text())
    return Stamp("seen", out)

def file(stamped: object) -> dict:
    assert (stamped.note, stamped.extra) == ("seen", None)
    return {name: getattr(stamped, name) for name in ("documentId", "invoice", "stamp")}

def sum_up(half: Half, ctx: tpf.Context) -> str:
    invoice = ctx.materialize(half.invoice, 9).decode()
    return f"{half.document_id} {invoice} {half.stamp.read_text()}"
"""


def test_fields_are_staged_published_and_carried(project, stores, harness):
    project.write("pipeline.yaml", PIPELINE)
    project.write("steps.py", STEPS)
    project.write("inbox/a/doc.txt", b"12345")
    project.write("inbox/b/doc.txt", b"67890")
    stores.adopt()
    pipeline = harness()
    [execution] = pipeline.run()
    assert execution.results == [f"{UUID(int=7)} 12345 1234567890"], execution.error
    assert stores.held("outbox") == {"in.txt": b"1234567890"}

    stores.put("inbox/b/doc.txt", b"678901")
    [execution] = pipeline.run()
    assert "its 2 files is 11 bytes, over the limit of 10" in execution.error


def test_claim_checks_apply_around_an_await_that_ends_the_pipeline(project, harness):
    project.write(
        "pipeline.yaml",
        """
        appName: blobs
        repository: {provider: filesystem, filesystem: {root: ./repository}}
        materialization:
          aspects:
            - {name: out, position: BEFORE_STEP, targetSteps: [Ask], action: reference,
               message: steps.Scan, fields: [image]}
            - {name: back, position: AFTER_STEP, targetSteps: [Ask], action: dereference,
               message: steps.Scan, fields: [image]}
        steps:
          - {name: Make, service: steps.make}
          - {name: Ask, kind: await, output: steps.Scan, timeout: PT1H,
             idempotency: {scope: execution}, await: {transport: {type: interaction-api}}}
        """,
    )
    project.write(
        "steps.py",
        """
        from collections.abc import Iterator
        from dataclasses import dataclass
        from typing import Annotated
        import tpf

        @dataclass(frozen=True, slots=True)
        class Scan:
            image: Annotated[bytes | None, tpf.Referenceable("image_ref")]
            image_ref: tpf.PayloadRef | None = None

        def make(text: str) -> Iterator[Scan]:
            yield from map(Scan, [text.encode(), b"", None])
        """,
    )
    pipeline = harness()
    pipeline.submit("pixels")
    pipeline.run()
    requests = pipeline.pending()
    assert [request.payload.image for request in requests] == [None] * 3
    for request in requests:
        pipeline.answer(request, request.payload)
    [execution] = pipeline.run()
    scan = pipeline.node.pipelines[0].plan.result
    images = [scan.decode(json.dumps(result).encode()).image for result in execution.results]
    assert images == [b"pixels", b"", None]
