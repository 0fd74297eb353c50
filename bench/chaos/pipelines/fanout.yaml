appName: fanout
retry: {backoff: PT0.2S}
sources:
  inbox:
    provider: filesystem
    location: {root: ./in/fanout}
    poll: {interval: PT1S, settle: PT0.2S}
input: {from: inbox}
steps:
  - {name: Parse, service: steps.parse}
  - name: Render
    service: steps.render
    branchTo:
      - {pipeline: required, policy: PRIMARY_REQUIRED}
      - {pipeline: optional, policy: AUX_OPTIONAL}
publish:
  outbox:
    provider: filesystem
    location: {root: ./out/fanout}
    payload: {format: csv}
output: {to: outbox}
