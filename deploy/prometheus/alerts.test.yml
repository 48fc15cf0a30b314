# promtool test rules alerts.test.yml
# Each alert is quiet while all is well, and fires after the fault begins.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: StageDown
    interval: 1m
    input_series:
      - {series: 'up{job="passerby-serve"}', values: 1x9 0x60}
    promql_expr_test:
      - {eval_time: 8m, expr: 'count(ALERTS{alertname="StageDown"})', exp_samples: []}
      - eval_time: 15m
        expr: count(ALERTS{alertname="StageDown", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
  - name: CameraSilent
    interval: 1m
    input_series:
      - {series: 'passerby_last_frame_timestamp_seconds{camera="door"}', values: 0+60x10 600x60}
    promql_expr_test:
      - {eval_time: 8m, expr: 'count(ALERTS{alertname="CameraSilent"})', exp_samples: []}
      - eval_time: 15m
        expr: count(ALERTS{alertname="CameraSilent", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
  - name: CameraFlapping
    interval: 1m
    input_series:
      - {series: 'passerby_reconnects_total{camera="door"}', values: 0x9 1+1x60}
      - {series: 'passerby_frames_total{camera="door"}', values: 0+600x70}
    promql_expr_test:
      - {eval_time: 8m, expr: 'count(ALERTS{alertname="CameraFlapping"})', exp_samples: []}
      - eval_time: 25m
        expr: count(ALERTS{alertname="CameraFlapping", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
  - name: IngestOverloaded
    interval: 1m
    input_series:
      - {series: 'passerby_frames_dropped_total{camera="door"}', values: 0x9 60+60x60}
    promql_expr_test:
      - {eval_time: 8m, expr: 'count(ALERTS{alertname="IngestOverloaded"})', exp_samples: []}
      - eval_time: 30m
        expr: count(ALERTS{alertname="IngestOverloaded", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
  - name: SpoolFilling
    interval: 1m
    input_series:
      - {series: 'passerby_spool_bytes', values: 0x9 600x60}
      - {series: 'passerby_spool_limit_bytes', values: 1000x70}
    promql_expr_test:
      - {eval_time: 8m, expr: 'count(ALERTS{alertname="SpoolFilling"})', exp_samples: []}
      - eval_time: 15m
        expr: count(ALERTS{alertname="SpoolFilling", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
  - name: ClustersLost
    interval: 1m
    input_series:
      - {series: 'passerby_clusters_lost_total{cause="no_space"}', values: 0x9 3x60}
    promql_expr_test:
      - {eval_time: 8m, expr: 'count(ALERTS{alertname="ClustersLost"})', exp_samples: []}
      - eval_time: 15m
        expr: count(ALERTS{alertname="ClustersLost", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
  - name: DeadLetters
    interval: 1m
    input_series:
      - {series: 'passerby_unreadable_messages_total{stage="serving"}', values: 0x9 1x60}
    promql_expr_test:
      - {eval_time: 8m, expr: 'count(ALERTS{alertname="DeadLetters"})', exp_samples: []}
      - eval_time: 15m
        expr: count(ALERTS{alertname="DeadLetters", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
  - name: StageFailing
    interval: 1m
    input_series:
      - {series: 'passerby_stage_faults_total{stage="serving"}', values: 0x9 10+10x60}
    promql_expr_test:
      - {eval_time: 8m, expr: 'count(ALERTS{alertname="StageFailing"})', exp_samples: []}
      - eval_time: 20m
        expr: count(ALERTS{alertname="StageFailing", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
  - name: GalleryBehind
    interval: 1m
    input_series:
      - {series: 'passerby_log_lag_messages{stage="serving"}', values: 0x9 5000x60}
    promql_expr_test:
      - {eval_time: 8m, expr: 'count(ALERTS{alertname="GalleryBehind"})', exp_samples: []}
      - eval_time: 25m
        expr: count(ALERTS{alertname="GalleryBehind", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
  - name: GateRefusing
    interval: 1m
    input_series:
      - {series: 'passerby_gate_results_total{result="refused"}', values: 0x9 1+1x60}
      - {series: 'passerby_gate_results_total{result="passed"}', values: 0x70}
    promql_expr_test:
      - {eval_time: 8m, expr: 'count(ALERTS{alertname="GateRefusing"})', exp_samples: []}
      - eval_time: 60m
        expr: count(ALERTS{alertname="GateRefusing", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
  - name: RefinementStale
    interval: 1m
    input_series:
      - {series: 'passerby_refinement_timestamp_seconds', values: 0x200}
      - {series: 'passerby_searchable_delay_seconds_count', values: 0+1x200}
    promql_expr_test:
      - {eval_time: 8m, expr: 'count(ALERTS{alertname="RefinementStale"})', exp_samples: []}
      - eval_time: 140m
        expr: count(ALERTS{alertname="RefinementStale", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
  - name: SearchesRefused
    interval: 1m
    input_series:
      - {series: 'passerby_http_responses_total{code="429"}', values: 0x9 60+60x60}
    promql_expr_test:
      - {eval_time: 8m, expr: 'count(ALERTS{alertname="SearchesRefused"})', exp_samples: []}
      - eval_time: 20m
        expr: count(ALERTS{alertname="SearchesRefused", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
  - name: DiskLow
    interval: 1m
    input_series:
      - {series: 'passerby_disk_free_bytes', values: 9000000000x9 1000000000x60}
    promql_expr_test:
      - {eval_time: 8m, expr: 'count(ALERTS{alertname="DiskLow"})', exp_samples: []}
      - eval_time: 20m
        expr: count(ALERTS{alertname="DiskLow", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
  - name: ClockLeapt
    interval: 1m
    input_series:
      - {series: 'passerby_clock_in_doubt', values: 0x9 1x60}
    promql_expr_test:
      - {eval_time: 8m, expr: 'count(ALERTS{alertname="ClockLeapt"})', exp_samples: []}
      - eval_time: 15m
        expr: count(ALERTS{alertname="ClockLeapt", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
  - name: WebhookBehind
    interval: 1m
    input_series:
      - {series: 'passerby_webhook_waiting_alerts', values: 0x9 1x60}
    promql_expr_test:
      - {eval_time: 8m, expr: 'count(ALERTS{alertname="WebhookBehind"})', exp_samples: []}
      - eval_time: 20m
        expr: count(ALERTS{alertname="WebhookBehind", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
