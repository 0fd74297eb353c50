appName: s3
retry: {backoff: PT0.2S}
sources:
  inbox:
    provider: s3
    location: {bucket: chaos, prefix: in/}
    poll: {interval: PT1S}
input: {from: inbox}
steps:
  - {name: Parse, service: steps.parse}
  - {name: Render, service: steps.render}
publish:
  outbox:
    provider: s3
    location: {bucket: chaos, prefix: out/}
    payload: {format: csv}
    upload: {partSizeBytes: 5242880}
output: {to: outbox}
