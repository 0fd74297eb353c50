global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  # Compose's DNS gives one address for each replica of a service.
  - job_name: tpf
    dns_sd_configs:
      - {names: [api, poller, worker], type: A, port: 8080, refresh_interval: 10s}
    relabel_configs:
      - {source_labels: [__meta_dns_name], target_label: service}
