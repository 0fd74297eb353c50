# A document's text waits in the repository during a review. The database holds only its reference.
appName: claim-check

sources:
  inbox:
    provider: filesystem
    location: {root: ./inbox}
    filter: {include: ["*.txt"]}

input: {from: inbox}

repository:
  provider: filesystem
  filesystem: {root: ./repository}

messages:
  ParsedDocument:
    fields:
      - {number: 1, name: docId, type: string}
      - {number: 2, name: text, type: string, optional: true, referenceable: {refField: textRef}}
      - {number: 3, name: textRef, type: payload_ref, optional: true}

materialization:
  aspects:
    - name: parsed-text-claim-check
      enabled: true
      scope: STEPS
      position: AFTER_STEP
      targetSteps: [Parse Document]
      action: reference
      message: ParsedDocument
      fields: [text]
    - name: chunker-needs-text
      enabled: true
      scope: STEPS
      position: BEFORE_STEP
      targetSteps: [Chunk Document]
      action: dereference
      message: ParsedDocument
      fields: [text]

steps:
  - name: Parse Document
    service: steps.parse
    output: ParsedDocument

  - name: Await Review
    kind: await
    output: ParsedDocument
    timeout: P1D
    idempotency: {scope: execution}
    await:
      transport: {type: function, service: steps.review}

  - name: Chunk Document
    service: steps.chunk
    input: ParsedDocument

publish:
  outbox:
    provider: filesystem
    location: {root: ./outbox}
    payload: {format: jsonl}

output: {to: outbox}
