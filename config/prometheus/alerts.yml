# Every server reports the same gauges, so they are joined with max or min. Counters are summed.
# Fit the ages to your pipelines: one that is polled daily needs a longer TpfNotPolling.
groups:
  - name: tpf
    rules:
      - alert: TpfDown
        expr: >-
          absent(tpf_database_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No tpf server answers a scrape."

      - alert: TpfDatabaseUnreachable
        expr: >-
          tpf_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach Postgres. Its work waits."

      - alert: TpfNoWorkers
        expr: >-
          max by (pipeline) (tpf_workers) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No worker runs {{ $labels.pipeline }}."

      - alert: TpfExecutionsFailed
        expr: >-
          max by (pipeline) (tpf_executions{status="FAILED"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} has failed executions. See: tpf executions list --status FAILED"

      - alert: TpfQueueIsOld
        expr: >-
          max by (pipeline) (tpf_oldest_execution_age_seconds{status="QUEUED"}) > 900
          unless on (pipeline) tpf_pipeline_paused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Work of {{ $labels.pipeline }} has been queued for over 15 minutes."

      - alert: TpfRetryingForLong
        expr: >-
          max by (pipeline) (tpf_oldest_execution_age_seconds{status="WAIT_RETRY"}) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An execution of {{ $labels.pipeline }} keeps waiting to retry. A store may be away."

      - alert: TpfWaitingForLong
        expr: >-
          max by (pipeline) (tpf_oldest_execution_age_seconds{status="WAITING_EXTERNAL"}) > 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An execution of {{ $labels.pipeline }} has waited a day for replies."

      - alert: TpfPollFailing
        expr: >-
          max by (pipeline) (tpf_source_poll_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The source of {{ $labels.pipeline }} cannot be listed."

      - alert: TpfNotPolling
        expr: >-
          min by (pipeline) (tpf_source_last_poll_age_seconds) > 900
          unless on (pipeline) tpf_pipeline_paused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} has had no good poll for 15 minutes."

      - alert: TpfNothingArrives
        expr: >-
          min by (pipeline) (tpf_source_last_arrival_age_seconds) > 26 * 3600
          unless on (pipeline) tpf_pipeline_paused == 1
        labels: {severity: info}
        annotations:
          summary: "Nothing has arrived for {{ $labels.pipeline }} in 26 hours."

      - alert: TpfSendsFailing
        expr: >-
          sum by (pipeline, step) (rate(tpf_await_send_failed_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests of {{ $labels.pipeline }}, {{ $labels.step }}, keep failing."

      - alert: TpfRequestsTimedOut
        expr: >-
          sum by (pipeline, step) (increase(tpf_await_request_timed_out_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Requests of {{ $labels.pipeline }}, {{ $labels.step }}, timed out. Their outcome is unknown."

      - alert: TpfRepliesDropped
        expr: >-
          sum by (pipeline, reason) (
            increase(tpf_await_completion_dropped_total{reason!="duplicate"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Replies were dropped as {{ $labels.reason }}."

      - alert: TpfChoresFailing
        expr: >-
          max by (pipeline) (tpf_chores_failing) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Archiving or other side work of {{ $labels.pipeline }} keeps failing."
