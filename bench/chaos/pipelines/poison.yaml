appName: poison
retry: {backoff: PT0.2S, attempts: 1}
sources:
  inbox:
    provider: filesystem
    location: {root: ./in/poison}
    poll: {interval: PT1S, settle: PT0.2S}
input: {from: inbox}
steps:
  - {name: Die, service: steps.die}
