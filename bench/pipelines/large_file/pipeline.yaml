appName: bench
sources:
  inbox:
    provider: filesystem
    location: {root: ./inbox}
    # The harness asks for the one poll that it times.
    poll: {interval: PT1H, watch: false, settle: PT0S}
input: {from: inbox}
types:
  Original:
    fields: [[content, payload_ref]]
    mappings: {file: {type: pathlib.Path}}
  Copy:
    fields: [[content, payload_ref]]
    mappings: {file: {type: pathlib.Path, options: {target: outbox}}}
publish:
  outbox:
    provider: filesystem
    location: {root: ./outbox}
steps:
  - {name: Copy, service: steps.copy, input: Original, output: Copy}
