appName: bench
sources:
  inbox:
    provider: filesystem
    location: {root: ./inbox}
    # The harness asks for the one poll that it times.
    poll: {interval: PT1H, watch: false, settle: PT0S}
input: {from: inbox}
output: {to: outbox}
publish:
  outbox:
    provider: filesystem
    location: {root: ./outbox}
    payload: {format: csv}
steps:
  - {name: Parse, service: steps.parse}
  - name: Await Provider
    kind: await
    output: steps.Reply
    timeout: PT30M
    idempotency: {fields: [id]}
    await:
      transport: {type: webhook, request: {url: "${BENCH_PROVIDER}"}}
