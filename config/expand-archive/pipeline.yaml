# Each file in a zip archive is published as an object of its own.
appName: expand-archive

sources:
  inbox:
    provider: filesystem
    location: {root: ./inbox}
    filter: {include: ["*.zip"]}

input: {from: inbox}

types:
  UploadedArchive:
    fields: [[content, payload_ref]]
    mappings:
      file:
        type: pathlib.Path
        options: {maxBytes: 104857600}
  ExtractedDocument:
    fields: [[content, payload_ref]]
    mappings:
      file:
        type: pathlib.Path
        options:
          target: outbox
          # With the default, {fileName}, a second archive with a readme.txt would fail.
          key: "{sourceStem}/{fileName}"
          maxBytes: 20971520

steps:
  - name: Extract archive
    service: steps.extract
    cardinality: ONE_TO_MANY
    input: UploadedArchive
    output: ExtractedDocument

publish:
  outbox:
    provider: filesystem
    location: {root: ./outbox}
