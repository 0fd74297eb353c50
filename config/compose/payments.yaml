# The CSV Payments example as docker-compose.yml runs it: its provider is a separate service.
# `steps` is ../csv-payments/steps.py, found through PYTHONPATH.
appName: csv-payments

sources:
  inbox:
    provider: filesystem
    location: {root: ./inbox}
    filter: {include: ["*.csv"]}

input: {from: inbox}

steps:
  - {name: Parse Payments, service: steps.parse}
  - name: Await Provider
    kind: await
    output: steps.Status
    timeout: PT5M
    idempotency: {fields: [source, id, recipient, amount, currency]}
    await:
      start: streaming
      maxInFlight: 250
      transport:
        type: webhook
        request: {url: "${PROVIDER_URL}"}
  - {name: Record Approved, service: steps.record_approved}
  - {name: Record Unapproved, service: steps.record_unapproved}
  - {name: Finalize, service: steps.finalize, terminal: true}

publish:
  outbox:
    provider: filesystem
    location: {root: ./outbox}
    naming: {keyTemplate: "{groupKey}.out"}
    payload: {format: csv}

output: {to: outbox}
