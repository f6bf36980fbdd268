# Scrape each app as a job of its own, with "streamproc" in its name. docs/runbook.md has an entry for each alert.
groups:
  - name: streamproc
    rules:
      - alert: StreamprocNoWorkers
        expr: absent(up{job=~".*streamproc.*"} == 1)
        for: 3m
        labels: {severity: critical}
        annotations: {summary: No worker answers}

      - alert: StreamprocShardsWithoutWorker
        # It looks back, so that it also fires once all of one app's workers are gone.
        expr: |
          max by (job) (max_over_time(streamproc_shards[6h]))
          unless max by (job) (streamproc_shards) <= count by (job) (count by (job, shard) (streamproc_ads))
        for: 5m
        labels: {severity: critical}
        annotations: {summary: Some ads get no new rates}

      - alert: StreamprocWorkerNotReady
        expr: max by (job, instance) (streamproc_ready == 0 or up{job=~".*streamproc.*"} == 0)
        for: 10m
        labels: {severity: warning}
        annotations: {summary: A worker is down or not ready}

      - alert: StreamprocWorkerRestarting
        expr: |
          max by (job, instance) (
            increase(streamproc_restarts_total[30m]) > 5
            or changes(process_start_time_seconds{job=~".*streamproc.*"}[30m]) > 3
          )
        labels: {severity: warning}
        annotations: {summary: A worker keeps starting over}

      - alert: StreamprocRatesStale
        expr: |
          max by (job) (streamproc_output_delay_seconds)
          > max by (job) (streamproc_bucket_seconds + streamproc_grace_seconds) + 900
        for: 5m
        labels: {severity: critical}
        annotations: {summary: A bucket is over 15 minutes overdue}

      - alert: StreamprocFallingBehind
        # A shard has no watermark until every input partition has reported.
        expr: |
          max by (job) (
            streamproc_watermark_delay_seconds > 600
            or (streamproc_ads unless streamproc_watermark_delay_seconds)
          )
        for: 15m
        labels: {severity: warning}
        annotations: {summary: The inputs are read late}

      - alert: StreamprocInputDown
        expr: max by (job, input) (streamproc_waiting_for_input) == 1
        for: 10m
        labels: {severity: critical}
        annotations: {summary: One input has gone silent and buckets wait for it}

      - alert: StreamprocRowsHeld
        expr: sum by (job) (increase(streamproc_held_rows_total[2h])) > 0
        labels: {severity: critical}
        annotations: {summary: Rows are published with their old rates}

      - alert: StreamprocDeadLetters
        expr: |
          sum by (job, topic) (rate(streamproc_records_total{outcome="dead"}[10m]))
          / sum by (job, topic) (rate(streamproc_records_total{outcome=~"counted|dead"}[10m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Over 1% of a topic's records cannot be read}

      - alert: StreamprocLateRecords
        expr: |
          sum by (job) (increase(streamproc_late_total[3h]))
          / sum by (job) (increase(streamproc_records_total{outcome="counted"}[3h])) > 0.01
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Over 1% of the counts come after their bucket has closed}

      - alert: StreamprocInputLost
        # A loss is mostly found at start-up, before the first scrape, where increase() would miss it.
        expr: |
          sum by (job, topic) (
            increase(streamproc_records_total{outcome="lost"}[1h]) > 0
            or (streamproc_records_total{outcome="lost"} > 0 unless streamproc_records_total offset 1h)
          )
        labels: {severity: critical}
        annotations: {summary: Retention removed records that were never counted}
