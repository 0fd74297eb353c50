appName: optional
retry: {backoff: PT0.2S}
steps:
  - {name: Keep, service: steps.keep}
publish:
  outbox:
    provider: filesystem
    location: {root: ./out/optional}
    payload: {format: csv}
output: {to: outbox}
