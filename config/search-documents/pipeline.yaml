# Text documents in one S3 bucket, a JSON search record for each in another.
# The standard AWS settings say how to connect, AWS_ENDPOINT_URL among them.
# `python upload.py` makes both buckets and uploads the samples in inbox/.
appName: search-documents

sources:
  documents:
    provider: s3
    location: {bucket: tpf-search-documents, prefix: raw/}
    filter: {include: ["**/*.txt", "**/*.md", "**/*.html"]}
    poll: {interval: PT10S}
    payload: {mode: text, maxBytes: 1048576, charset: UTF-8}

input:
  from: documents
  emits: {mapper: steps.read_document}

steps:
  - name: Strip Markup
    service: steps.strip_markup
  - name: Index
    service: steps.index

publish:
  results:
    provider: s3
    location: {bucket: tpf-search-results, prefix: rendered/}
    naming: {keyTemplate: "{groupKey}.json"}
    payload: {format: jsonl, contentType: application/json}

output: {to: results}
