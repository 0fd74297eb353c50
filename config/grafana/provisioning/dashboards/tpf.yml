apiVersion: 1
providers:
  - {name: tpf, type: file, options: {path: /etc/grafana/dashboard.json}}
