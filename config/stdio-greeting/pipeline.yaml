# One JSON object in on standard input, one out on standard output:
#   echo '{"name":"Ada"}' | tpf run pipeline.yaml | jq .
appName: stdio-greeting

sources:
  stdin:
    provider: stdio
    location: {endpoint: stdin}
    payload: {mode: text}

input:
  from: stdin
  emits: {mapper: steps.read_request}

steps:
  - name: Greet
    service: steps.greet

publish:
  stdout:
    provider: stdio
    location: {endpoint: stdout}
    payload: {format: jsonl}

output: {to: stdout}
