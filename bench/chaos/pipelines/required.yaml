appName: required
retry: {backoff: PT0.2S}
steps:
  - {name: Keep, service: steps.keep}
publish:
  outbox:
    provider: filesystem
    location: {root: ./out/required}
    payload: {format: csv}
output: {to: outbox}
