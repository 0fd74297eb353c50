# With no source, this pipeline runs once for each item that another one hands it.
appName: order-ready

steps:
  - name: Ready Order
    service: steps.make_ready
    observeBy:
      # Each order once, and only after this execution has succeeded.
      - {pipeline: order-marketing, policy: CHECKPOINT_ONLY}
      # At once, as a best effort.
      - {pipeline: order-analytics, policy: MID_STEP_TAP}

publish:
  outbox:
    provider: filesystem
    location: {root: ./outbox/ready}
    grouping: {by: order_id}
    payload: {format: jsonl}

output: {to: outbox}
