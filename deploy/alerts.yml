# Prometheus rules for rekap. They take one pipeline to be all that is scraped; for several,
# add the label that tells them apart to each "by".
groups:
  - name: rekap-contract
    rules:
      - alert: RekapContractBroken
        expr: min by (check) (rekap_check_passed) == 0
        for: 6m # two rounds of `rekap check --every 5m`
        labels: {severity: critical}
        annotations:
          summary: "The check {{ $labels.check }} fails or is unknown"
          description: "`rekap check --only {{ $labels.check }}` gives the value, the limit and the next step."

      - alert: RekapCheckOverdue
        expr: >-
          time() - max by (check) (rekap_check_timestamp_seconds{check!="replay"}) > 20 * 60
          or time() - max by (check) (rekap_check_timestamp_seconds{check="replay"}) > 26 * 3600
        labels: {severity: warning}
        annotations:
          summary: "The check {{ $labels.check }} has not run in time"
          description: "Its last result is old. Read the log of `rekap check --every`."

      - alert: RekapCheckMissing
        expr: absent(rekap_check_timestamp_seconds)
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Nothing checks the contract"
          description: "Start `rekap check --every 5m`, and scrape its /metrics."

  - name: rekap-services
    rules:
      - alert: RekapDependencyDown
        expr: rekap_dependency_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rekap_service }} is not serving, for want of {{ $labels.dependency }}"
          description: "`rekap status` gives the cause."

      - alert: RekapSpoolFilling
        expr: rekap_spool_size_bytes / rekap_spool_limit_bytes > 0.5
        labels: {severity: critical}
        annotations:
          summary: "perekam's spool is over half full"
          description: "Once it is full, senders are turned away. Bring Kafka back, or raise --spool-mb."

      - alert: RekapEventsRefused
        expr: sum(increase(rekap_ingest_events_total{outcome="refused"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "perekam refuses events, so their devices look silent"
          description: "`rekap status` lists them by device and reason."

  # Every instance reports the lag and the books of the whole job, hence max.
  - name: rekap-jobs
    rules:
      - alert: RekapJobDown
        expr: min by (rekap_job, kind) (rekap_job_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.rekap_job }} does not run"
          description: "`rekap status --name {{ $labels.rekap_job }}` gives the cause."

      - alert: RekapJobBehind
        expr: max by (rekap_job, kind) (rekap_lag_seconds) > 10 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.rekap_job }} is over 10 minutes behind"
          description: "`rekap status --name {{ $labels.rekap_job }}` shows in which input. If nothing is wrong, add instances."

      - alert: RekapJobSetsAside
        expr: max by (rekap_job, kind) (increase(rekap_job_set_aside_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.rekap_job }} sets records aside"
          description: "`rekap status --name {{ $labels.rekap_job }}` gives each reason with its next step."

  # Every instance of a joiner reports the whole join, hence max.
  - name: rekap-joins
    rules:
      # The joiner halves this figure now and then, so any rise counts.
      - alert: RekapJoinNearMisses
        expr: max by (join) (rekap_join_near_misses - min_over_time(rekap_join_near_misses[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The join {{ $labels.join }} misses partners that are just outside its window"
          description: "`rekap advise FILE` recommends a window, and `rekap replay --join FILE --apply` adds the missed pairs."

      # A late partner takes a record out of "expired" again, so that is a gauge.
      - alert: RekapJoinUnmatched
        expr: >-
          max by (join) (delta(rekap_join_records{side="left", outcome="expired"}[15m]))
          > 0.05 * max by (join) (increase(rekap_join_read_total{side="left"}[15m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 5 % of the left records of the join {{ $labels.join }} find no partner"
          description: "`rekap status` gives the likely cause. If that share is normal for this join, raise the limit."

      - alert: RekapJoinLate
        expr: max by (join, side) (increase(rekap_join_late_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Records reach the {{ $labels.side }} side of the join {{ $labels.join }} after their partners' time"
          description: "`rekap status` says how long a grace would have kept them."
