appName: bench

steps:
  - {name: Upper, service: steps.upper}
