appName: bench
sources:
  inbox:
    provider: filesystem
    location: {root: ./inbox}
    poll: {interval: PT1H, watch: false, settle: PT0S}
input: {from: inbox}
output: {to: outbox}
publish:
  outbox:
    provider: s3
    location: {bucket: "${BENCH_BUCKET}"}
    payload: {format: csv}
steps:
  - {name: Rows, service: steps.rows}
