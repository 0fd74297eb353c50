rule_files: [alerts.yml]
tests:
  - name: an old queue alerts once for all servers, and not while paused
    interval: 1m
    input_series:
      - {series: 'tpf_oldest_execution_age_seconds{pipeline="a",status="QUEUED",instance="1"}', values: 0+60x30}
      - {series: 'tpf_oldest_execution_age_seconds{pipeline="a",status="QUEUED",instance="2"}', values: 0+60x30}
      - {series: 'tpf_oldest_execution_age_seconds{pipeline="b",status="QUEUED",instance="1"}', values: 0+60x30}
      - {series: 'tpf_pipeline_paused{pipeline="a",instance="1"}', values: 0x30}
      - {series: 'tpf_pipeline_paused{pipeline="b",instance="1"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 15m, alertname: TpfQueueIsOld}
      - eval_time: 25m
        alertname: TpfQueueIsOld
        exp_alerts:
          - exp_labels: {pipeline: a, severity: warning}
            exp_annotations: {summary: Work of a has been queued for over 15 minutes.}

  - name: a late reply alerts, and a duplicate does not
    interval: 1m
    input_series:
      - {series: 'tpf_await_completion_dropped_total{pipeline="a",reason="late"}', values: 0 0 1 1}
      - {series: 'tpf_await_completion_dropped_total{pipeline="a",reason="duplicate"}', values: 0 5 9 9}
    alert_rule_test:
      - eval_time: 3m
        alertname: TpfRepliesDropped
        exp_alerts:
          - exp_labels: {pipeline: a, reason: late, severity: warning}
            exp_annotations: {summary: Replies were dropped as late.}
