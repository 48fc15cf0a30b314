groups:
  - name: passerby
    rules:
      - alert: StageDown
        expr: >-
          up{job=~"passerby.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A stage does not answer."
          action: "Read its log, and run `passerby doctor` with its settings."
      - alert: CameraSilent
        expr: >-
          time() - passerby_last_frame_timestamp_seconds > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A camera gives no frames."
          action: "`passerby doctor` names the cause. Check its power, address and password."
      - alert: CameraFlapping
        expr: >-
          increase(passerby_reconnects_total[10m]) > 5
          and increase(passerby_frames_total[10m]) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A camera keeps dropping its connection."
          action: "Check its cable and network, and how many clients it allows."
      - alert: IngestOverloaded
        expr: >-
          rate(passerby_frames_dropped_total[5m]) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Frames are being dropped for want of CPU."
          action: "Move cameras to another machine, or use their sub-streams."
      - alert: SpoolFilling
        expr: >-
          passerby_spool_bytes > 0.25 * passerby_spool_limit_bytes
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Clusters are piling up on disk, as Kafka does not take them."
          action: "Bring the broker back before the spool is full, or raise spool_megabytes."
      - alert: ClustersLost
        expr: >-
          increase(passerby_clusters_lost_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Clusters could not be stored."
          action: "For no_space, free the disk or bring Kafka back. For oversized, raise the broker's message.max.bytes."
      - alert: DeadLetters
        expr: >-
          increase(passerby_unreadable_messages_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages in the clusters topic cannot be read."
          action: "The dead-letters topic has each with its reason. Mend the program that wrote them."
      - alert: StageFailing
        expr: >-
          increase(passerby_stage_faults_total[10m]) > 3
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A stage keeps failing and trying again."
          action: "Its log names the cause: most often the broker, the disk or the model store."
      - alert: GalleryBehind
        expr: >-
          passerby_log_lag_messages{stage="serving"} > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A node is far behind the log, so new people cannot be found."
          action: "Give it more cores. After a large import it catches up by itself."
      - alert: GateRefusing
        expr: >-
          increase(passerby_gate_results_total{result="refused"}[1h]) > 10
          unless ignoring(result) increase(passerby_gate_results_total{result="passed"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The gate has refused every candidate for an hour. The last good model is still served."
          action: "Look for a camera that gives bad tracks, and read the trainer's log."
      - alert: RefinementStale
        expr: >-
          time() - passerby_refinement_timestamp_seconds > 7200
          and increase(passerby_searchable_delay_seconds_count[1h] offset 1h) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "People have been seen, but not grouped into identities for two hours."
          action: "Run `passerby refine` by hand, and check its timer or CronJob."
      - alert: SearchesRefused
        expr: >-
          sum by (job, instance) (rate(passerby_http_responses_total{code=~"429|5.."}[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Requests are being refused or are failing."
          action: "For 429, add a node. For 503, check the broker. For 500, read the node's log."
      - alert: DiskLow
        expr: >-
          passerby_disk_free_bytes < 5e9
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A data folder's disk has under 5 GB free."
          action: "Add space, or keep less with `passerby retention DAYS`."
      - alert: ClockLeapt
        expr: >-
          passerby_clock_in_doubt > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The clock has leapt. After a leap forwards, what it would expire is hidden, and goes in a day."
          action: "Correct the clock. If it is right, wait, or run `passerby retention --expire`."
      - alert: WebhookBehind
        expr: >-
          passerby_webhook_waiting_alerts > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The webhook has not taken an open case's alerts. They are given up after a day."
          action: "Check the receiver at `webhook_url`. The node's log says how it answered."
