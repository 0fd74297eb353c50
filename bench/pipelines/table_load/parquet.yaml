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
    provider: filesystem
    location: {root: ./out}
    payload: {format: parquet}

output: {to: out}
