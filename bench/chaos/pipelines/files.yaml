appName: files
retry: {backoff: PT0.2S}
sources:
  inbox:
    provider: filesystem
    location: {root: ./in/files}
    poll: {interval: PT1S, settle: PT0.2S}
input: {from: inbox}
steps:
  - {name: Parse, service: steps.parse}
  - {name: Sift, service: steps.sift}
publish:
  outbox:
    provider: filesystem
    location: {root: ./out/files}
    payload: {format: csv}
output: {to: outbox}
