appName: table
retry: {backoff: PT0.2S}
sources:
  inbox:
    provider: filesystem
    location: {root: ./in/table}
    poll: {interval: PT1S, settle: PT0.2S}
    payload: {mode: records}
input: {from: inbox}
publish:
  rows:
    kind: table
    provider: iceberg
    table: chaos.rows
    location: {warehouse: ./warehouse}
output: {to: rows}
