# Orders in. Each one is made ready, checked for fraud and announced, by pipelines of their own.
# Run them all together: tpf run *.yaml
appName: order-checkout

sources:
  inbox:
    provider: filesystem
    location: {root: ./inbox}
    filter: {include: ["*.csv"]}

input: {from: inbox}

steps:
  - name: Parse Orders
    service: steps.parse

  - name: Create Order
    service: steps.create
    checkpoint: {invariants: [steps.has_a_total]}
    branchTo:
      # The file succeeds only if these two have succeeded for every order.
      - {pipeline: order-ready, policy: PRIMARY_REQUIRED}
      - {pipeline: order-fraud-check, policy: AUX_REQUIRED}
      # This one starts after that, and its failures go to the error sink.
      - {pipeline: order-notifications, policy: AUX_OPTIONAL}

publish:
  outbox:
    provider: filesystem
    location: {root: ./outbox/created}
    payload: {format: csv}

output: {to: outbox}

errorSink: {type: stderr}
