appName: bench

sources:
  inbox:
    provider: filesystem
    location: {root: ./inbox}
    poll: {settle: PT0S}
    payload: {mode: records}

input: {from: inbox}

publish:
  out:
    kind: table
    provider: iceberg
    table: bench.transactions
    location: {warehouse: ./out}
    partitionBy: [date]

output: {to: out}
