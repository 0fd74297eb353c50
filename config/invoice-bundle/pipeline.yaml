# An invoice and the price catalogue are admitted together, and reach one step as two files.
appName: invoice-bundle

sources:
  inbox:
    provider: filesystem
    location: {root: ./inbox}

input:
  from: inbox
  selection:
    mode: together
    keys: {invoice: invoice.csv, catalogue: catalogue.csv}

types:
  InvoiceFiles:
    fields:
      - [invoice, payload_ref]
      - [catalogue, payload_ref]
    mappings:
      file:
        type: steps.MaterializedInvoiceFiles
        options:
          fields: [invoice, catalogue]
          maxBytes: 52428800 # for both together

steps:
  - name: Price invoice
    service: steps.price
    input: InvoiceFiles

publish:
  outbox:
    provider: filesystem
    location: {root: ./outbox}
    payload: {format: csv}

output: {to: outbox}
