# Each document goes through an ordinary Path -> Path function, and the result is published.
appName: normalize-document

sources:
  inbox:
    provider: filesystem
    location: {root: ./inbox}
    filter: {include: ["*.txt"]}

input: {from: inbox}

# The pipeline carries references. The file mapping lets a step see them as files.
types:
  SourceDocument:
    fields: [[content, payload_ref]]
    mappings:
      file:
        type: pathlib.Path
        options: {maxBytes: 10485760}
  NormalizedDocument:
    fields: [[content, payload_ref]]
    mappings:
      file:
        type: pathlib.Path
        options: {target: outbox, maxBytes: 10485760}

steps:
  - name: Normalize document
    service: steps.normalize
    cardinality: ONE_TO_ONE
    input: SourceDocument
    output: NormalizedDocument

publish:
  outbox:
    provider: filesystem
    location: {root: ./outbox}
