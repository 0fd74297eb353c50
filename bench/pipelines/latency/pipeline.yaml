appName: bench
sources:
  inbox:
    provider: filesystem
    location: {root: ./inbox}
    poll: {settle: PT0S}
input: {from: inbox}
output: {to: outbox}
publish:
  outbox:
    provider: filesystem
    location: {root: ./outbox}
steps:
  - {name: Upper, service: steps.upper}
