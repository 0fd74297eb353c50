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
steps:
  - {name: Upper, service: steps.upper}
