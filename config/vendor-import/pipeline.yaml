# A vendor's daily *.csv.gz drop is checked, loaded into a partitioned Iceberg table and archived.
# It needs the extra tpf-pipeline[iceberg], and no Python.
appName: vendor-import
metadata: {version: "1.0.0", owner: data-engineering}

sources:
  vendor_files:
    # For a bucket: provider: s3, and location: {bucket: vendor-data-landing, prefix: ...}
    provider: filesystem
    location: {root: ./inbox, prefix: daily/transactions/}
    filter: {include: ["*.csv.gz"]}
    poll: {schedule: "30 7 * * *"}
    payload:
      mode: records
      expectedColumns: [transaction_id, amount, currency, date]
      onBadRow: reject
    after: {strategy: archive, prefix: processed/}

# Without this type, and `emits` below, every column is loaded and its type inferred.
# `tpf schema --infer FILE` prints such a block.
types:
  Transaction:
    fields:
      - [transaction_id, string]
      - [amount, decimal]
      - [currency, string]
      - [date, date]

input:
  from: vendor_files
  emits: {typeName: Transaction}

maxRejects: "10%"

publish:
  staging:
    kind: table
    provider: iceberg
    table: staging.vendor.transactions
    location: {warehouse: ./outbox}
    partitionBy: [date]
    # A corrected file replaces its own earlier rows, and leaves other files' rows alone.
    mode: replaceSource

output: {to: staging}

# `tpf export airflow pipeline.yaml` writes the DAG. Remove this line to let `tpf serve` poll.
orchestration: {engine: airflow}
