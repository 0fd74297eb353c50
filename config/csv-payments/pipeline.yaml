# Payment files in, a provider's reply awaited for each row, one result file out for each.
appName: csv-payments

sources:
  inbox:
    provider: filesystem
    location: {root: ./inbox}
    filter: {include: ["*.csv"]}

input: {from: inbox}

steps:
  - name: Parse Payments
    service: steps.parse

  - name: Await Provider
    kind: await
    output: steps.Status
    timeout: PT5M
    # Rows that agree in these fields are one request: its stored reply is used again.
    # If your ids are unique across files, use [id], so that a corrected amount or a
    # renamed file cannot become a second payment.
    idempotency: {fields: [source, id, recipient, amount, currency]}
    await:
      # Sends while the file is still being read. Without this line, a file with a bad
      # row sends nothing.
      start: streaming
      maxInFlight: 250
      transport: {type: function, service: steps.provider}

  # Each of these two takes its own type of reply; the other type passes by.
  - name: Record Approved
    service: steps.record_approved
  - name: Record Unapproved
    service: steps.record_unapproved

  - name: Finalize
    service: steps.finalize
    terminal: true

publish:
  outbox:
    provider: filesystem
    location: {root: ./outbox}
    naming: {keyTemplate: "{groupKey}.out"}
    payload: {format: csv}

output: {to: outbox}
