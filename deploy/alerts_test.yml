# For `promtool test rules`. Each case asks which alerts fire at a time, so a needless one fails it too.
rule_files: [alerts.yml]

tests:
  - name: all is well, then a check fails and the rounds stop
    interval: 5m
    input_series:
      - {series: 'rekap_check_passed{check="backlog"}', values: 1 0 1 1 0x400}
      - {series: 'rekap_check_timestamp_seconds{check="backlog"}', values: 0+300x6 1800x400}
      - {series: 'rekap_check_timestamp_seconds{check="replay"}', values: 0x400}
    promql_expr_test:
      - {eval_time: 9m, expr: &firing 'count by (alertname, check, join, side, rekap_job) (ALERTS{alertstate="firing"})'}
      - {eval_time: 19m, expr: *firing}
      - eval_time: 45m
        expr: *firing
        exp_samples:
          - &broken {labels: '{alertname="RekapContractBroken", check="backlog"}', value: 1}
      - eval_time: 25h
        expr: *firing
        exp_samples:
          - *broken
          - &overdue {labels: '{alertname="RekapCheckOverdue", check="backlog"}', value: 1}
      - eval_time: 27h
        expr: *firing
        exp_samples:
          - *broken
          - *overdue
          - {labels: '{alertname="RekapCheckOverdue", check="replay"}', value: 1}

  - name: no check runs, Redis is down, the spool fills and an event is refused
    interval: 1m
    input_series:
      - {series: 'rekap_dependency_up{rekap_service="perekap", dependency="redis"}', values: 0x20}
      - {series: 'rekap_dependency_up{rekap_service="perekap", dependency="kafka"}', values: 1x20}
      - {series: rekap_spool_size_bytes, values: 0+5x20}
      - {series: rekap_spool_limit_bytes, values: 100x20}
      - {series: 'rekap_ingest_events_total{outcome="stored"}', values: 0+100x20}
      - {series: 'rekap_ingest_events_total{outcome="refused"}', values: 7x10 8x9}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RekapCheckMissing"}', value: 1}
          - {labels: '{alertname="RekapDependencyDown"}', value: 1}
          - {labels: '{alertname="RekapSpoolFilling"}', value: 1}
          - {labels: '{alertname="RekapEventsRefused"}', value: 1}

  - name: one join loses records now, and another did long ago
    interval: 1m
    input_series:
      - {series: 'rekap_check_timestamp_seconds{check="replay"}', values: 0x30}
      - {series: 'rekap_join_read_total{join="now", side="left", instance="a"}', values: 0+100x30}
      - {series: 'rekap_join_read_total{join="now", side="left", instance="b"}', values: 0+100x30}
      - {series: 'rekap_join_records{join="now", side="left", outcome="expired", instance="a"}', values: 0+6x30}
      - {series: 'rekap_join_near_misses{join="now"}', values: 80+1x25 53+1x4}
      - {series: 'rekap_join_late_total{join="now", side="right"}', values: 0+1x30}
      - {series: 'rekap_join_read_total{join="then", side="left"}', values: 900+100x30}
      - {series: 'rekap_join_records{join="then", side="left", outcome="expired", instance="a"}', values: 800+4x30}
      - {series: 'rekap_join_records{join="then", side="left", outcome="expired", instance="b"}', values: 800+4x30}
      - {series: 'rekap_join_near_misses{join="then"}', values: 800x25 400x4}
      - {series: 'rekap_join_late_total{join="then", side="right"}', values: 7x30}
    promql_expr_test:
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RekapJoinNearMisses", join="now"}', value: 1}
          - {labels: '{alertname="RekapJoinUnmatched", join="now"}', value: 1}
          - {labels: '{alertname="RekapJoinLate", join="now", side="right"}', value: 1}

  - name: of four jobs one is down, one behind and one loses records, and one did all that briefly or long ago
    interval: 1m
    input_series:
      - {series: 'rekap_check_timestamp_seconds{check="replay"}', values: 0x30}
      - {series: 'rekap_job_up{rekap_job="down", instance="a"}', values: 1x30}
      - {series: 'rekap_job_up{rekap_job="down", instance="b"}', values: 0x30}
      - {series: 'rekap_lag_seconds{rekap_job="slow", partition="0"}', values: 0+60x30}
      - {series: 'rekap_job_set_aside_total{rekap_job="lossy"}', values: 0x25 1x4}
      - {series: 'rekap_job_up{rekap_job="well"}', values: 1x27 0x2}
      - {series: 'rekap_lag_seconds{rekap_job="well", partition="0"}', values: 0x27 9000x2}
      - {series: 'rekap_job_set_aside_total{rekap_job="well"}', values: 0x5 9x24}
    promql_expr_test:
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RekapJobDown", rekap_job="down"}', value: 1}
          - {labels: '{alertname="RekapJobBehind", rekap_job="slow"}', value: 1}
          - {labels: '{alertname="RekapJobSetsAside", rekap_job="lossy"}', value: 1}
