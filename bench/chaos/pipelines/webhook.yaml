appName: webhook
retry: {backoff: PT0.2S}
sources:
  inbox:
    provider: filesystem
    location: {root: ./in/webhook}
    poll: {interval: PT1S, settle: PT0.2S}
input: {from: inbox}
steps:
  - {name: Parse, service: steps.parse}
  - name: Ask
    kind: await
    output: steps.Line
    timeout: PT1H
    idempotency: {fields: [n]}
    await:
      transport: {type: webhook, request: {url: "${CHAOS_PROVIDER}"}}
publish:
  outbox:
    provider: filesystem
    location: {root: ./out/webhook}
    payload: {format: csv}
output: {to: outbox}
