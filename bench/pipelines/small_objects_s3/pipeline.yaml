appName: bench
sources:
  inbox:
    provider: s3
    location: {bucket: "${BENCH_BUCKET}", prefix: in/}
    # The harness asks for the one poll that it times.
    poll: {enabled: false}
input: {from: inbox}
output: {to: outbox}
publish:
  outbox:
    provider: s3
    location: {bucket: "${BENCH_BUCKET}", prefix: out/}
steps:
  - {name: Upper, service: steps.upper}
