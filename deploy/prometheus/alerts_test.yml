# promtool test rules alerts_test.yml.
rule_files: [alerts.yml]
tests:
  - name: another program's job does not stand in for the last worker
    interval: 1m
    input_series:
      - {series: 'up{job="streamproc-bad"}', values: 1x10 0x10}
      - {series: 'up{job="kafka"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamprocNoWorkers, exp_alerts: []}
      - eval_time: 15m
        alertname: StreamprocNoWorkers
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No worker answers}

  - name: a shard has no worker, or the whole app is gone
    interval: 1m
    input_series:
      - {series: 'streamproc_shards{job="streamproc-bad"}', values: 2x30}
      - {series: 'streamproc_ads{job="streamproc-bad", shard="0", instance="a"}', values: 9x30}
      - {series: 'streamproc_ads{job="streamproc-bad", shard="0", instance="b"}', values: 9x30}
      - {series: 'streamproc_shards{job="streamproc-gone"}', values: 1x10 stale}
      - {series: 'streamproc_ads{job="streamproc-gone", shard="0"}', values: 9x10 stale}
      - {series: 'streamproc_shards{job="streamproc-good"}', values: 1x30}
      - {series: 'streamproc_ads{job="streamproc-good", shard="0"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 3m, alertname: StreamprocShardsWithoutWorker, exp_alerts: []}
      - eval_time: 9m
        alertname: StreamprocShardsWithoutWorker
        exp_alerts:
          - exp_labels: {severity: critical, job: streamproc-bad}
            exp_annotations: {summary: Some ads get no new rates}
      - eval_time: 20m
        alertname: StreamprocShardsWithoutWorker
        exp_alerts:
          - exp_labels: {severity: critical, job: streamproc-bad}
            exp_annotations: {summary: Some ads get no new rates}
          - exp_labels: {severity: critical, job: streamproc-gone}
            exp_annotations: {summary: Some ads get no new rates}

  - name: a worker stays down or unready, and a short rebalance is no alarm
    interval: 1m
    input_series:
      - {series: 'streamproc_ready{job="streamproc-bad", instance="a"}', values: 0x20}
      - {series: 'up{job="streamproc-bad", instance="b"}', values: 0x20}
      - {series: 'streamproc_ready{job="streamproc-good", instance="c"}', values: 1x8 0x3 1x9}
    alert_rule_test:
      - {eval_time: 9m, alertname: StreamprocWorkerNotReady, exp_alerts: []}
      - eval_time: 12m
        alertname: StreamprocWorkerNotReady
        exp_alerts:
          - exp_labels: {severity: warning, job: streamproc-bad, instance: a}
            exp_annotations: {summary: A worker is down or not ready}
          - exp_labels: {severity: warning, job: streamproc-bad, instance: b}
            exp_annotations: {summary: A worker is down or not ready}

  - name: a worker rejoins or crashes again and again
    interval: 1m
    input_series:
      - {series: 'streamproc_restarts_total{job="streamproc-bad", instance="a"}', values: 0+1x30}
      - {series: 'process_start_time_seconds{job="streamproc-bad", instance="b"}', values: 0+60x30}
      - {series: 'streamproc_restarts_total{job="streamproc-good", instance="c"}', values: 0x15 2x15}
    alert_rule_test:
      - {eval_time: 2m, alertname: StreamprocWorkerRestarting, exp_alerts: []}
      - eval_time: 30m
        alertname: StreamprocWorkerRestarting
        exp_alerts:
          - exp_labels: {severity: warning, job: streamproc-bad, instance: a}
            exp_annotations: {summary: A worker keeps starting over}
          - exp_labels: {severity: warning, job: streamproc-bad, instance: b}
            exp_annotations: {summary: A worker keeps starting over}

  - name: staleness follows the bucket's length
    interval: 1m
    input_series:
      - {series: 'streamproc_output_delay_seconds{job="streamproc-bad", shard="0"}', values: 300+60x100}
      - {series: 'streamproc_bucket_seconds{job="streamproc-bad"}', values: 3600x100}
      - {series: 'streamproc_grace_seconds{job="streamproc-bad"}', values: 300x100}
      - {series: 'streamproc_output_delay_seconds{job="streamproc-good", shard="0"}', values: 300+60x100}
      - {series: 'streamproc_bucket_seconds{job="streamproc-good"}', values: 86400x100}
      - {series: 'streamproc_grace_seconds{job="streamproc-good"}', values: 300x100}
    alert_rule_test:
      - {eval_time: 75m, alertname: StreamprocRatesStale, exp_alerts: []}
      - eval_time: 85m
        alertname: StreamprocRatesStale
        exp_alerts:
          - exp_labels: {severity: critical, job: streamproc-bad}
            exp_annotations: {summary: A bucket is over 15 minutes overdue}

  - name: the watermark is late, or there is none
    interval: 1m
    input_series:
      - {series: 'streamproc_watermark_delay_seconds{job="streamproc-bad", shard="0"}', values: 0+60x30}
      - {series: 'streamproc_ads{job="streamproc-mute", shard="0"}', values: 5x30}
      - {series: 'streamproc_watermark_delay_seconds{job="streamproc-good", shard="0"}', values: 30x30}
      - {series: 'streamproc_ads{job="streamproc-good", shard="0"}', values: 5x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: StreamprocFallingBehind, exp_alerts: []}
      - eval_time: 30m
        alertname: StreamprocFallingBehind
        exp_alerts:
          - exp_labels: {severity: warning, job: streamproc-bad}
            exp_annotations: {summary: The inputs are read late}
          - exp_labels: {severity: warning, job: streamproc-mute}
            exp_annotations: {summary: The inputs are read late}

  - name: the silent input is named
    interval: 1m
    input_series:
      - {series: 'streamproc_waiting_for_input{job="streamproc-bad", shard="0", input="events"}', values: 1x20}
      - {series: 'streamproc_waiting_for_input{job="streamproc-bad", shard="0", input="impressions"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: StreamprocInputDown, exp_alerts: []}
      - eval_time: 11m
        alertname: StreamprocInputDown
        exp_alerts:
          - exp_labels: {severity: critical, job: streamproc-bad, input: events}
            exp_annotations: {summary: One input has gone silent and buckets wait for it}

  - name: held rows ring until two hours after the last
    interval: 1m
    input_series:
      - {series: 'streamproc_held_rows_total{job="streamproc-bad"}', values: 0x10 500x140}
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamprocRowsHeld, exp_alerts: []}
      - eval_time: 100m
        alertname: StreamprocRowsHeld
        exp_alerts:
          - exp_labels: {severity: critical, job: streamproc-bad}
            exp_annotations: {summary: Rows are published with their old rates}
      - {eval_time: 140m, alertname: StreamprocRowsHeld, exp_alerts: []}

  - name: dead letters are a share of their own topic, less what is filtered
    interval: 1m
    input_series:
      - {series: 'streamproc_records_total{job="streamproc-bad", topic="events", outcome="counted"}', values: 0+100x30}
      - {series: 'streamproc_records_total{job="streamproc-bad", topic="events", outcome="dead"}', values: 0+2x30}
      - {series: 'streamproc_records_total{job="streamproc-bad", topic="events", outcome="filtered"}', values: 0+9000x30}
      - {series: 'streamproc_records_total{job="streamproc-bad", topic="impressions", outcome="counted"}', values: 0+100000x30}
      - {series: 'streamproc_records_total{job="streamproc-bad", topic="impressions", outcome="dead"}', values: 0+50x30}
    alert_rule_test:
      - {eval_time: 5m, alertname: StreamprocDeadLetters, exp_alerts: []}
      - eval_time: 20m
        alertname: StreamprocDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning, job: streamproc-bad, topic: events}
            exp_annotations: {summary: Over 1% of a topic's records cannot be read}

  - name: a few late records are no alarm
    interval: 1m
    input_series:
      - {series: 'streamproc_late_total{job="streamproc-bad", input="impressions"}', values: 0+20x60}
      - {series: 'streamproc_records_total{job="streamproc-bad", outcome="counted"}', values: 0+1000x60}
      - {series: 'streamproc_late_total{job="streamproc-good", input="impressions"}', values: 0+5x60}
      - {series: 'streamproc_records_total{job="streamproc-good", outcome="counted"}', values: 0+1000x60}
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamprocLateRecords, exp_alerts: []}
      - eval_time: 60m
        alertname: StreamprocLateRecords
        exp_alerts:
          - exp_labels: {severity: warning, job: streamproc-bad}
            exp_annotations: {summary: Over 1% of the counts come after their bucket has closed}

  - name: a loss is seen even if it came before the first scrape
    interval: 1m
    input_series:
      - {series: 'streamproc_records_total{job="streamproc-bad", topic="events", outcome="lost"}', values: 700x160}
      - {series: 'streamproc_records_total{job="streamproc-bad", topic="impressions", outcome="lost"}', values: 0x80 5x80}
    alert_rule_test:
      - eval_time: 5m
        alertname: StreamprocInputLost
        exp_alerts:
          - exp_labels: {severity: critical, job: streamproc-bad, topic: events}
            exp_annotations: {summary: Retention removed records that were never counted}
      - {eval_time: 70m, alertname: StreamprocInputLost, exp_alerts: []}
      - eval_time: 90m
        alertname: StreamprocInputLost
        exp_alerts:
          - exp_labels: {severity: critical, job: streamproc-bad, topic: impressions}
            exp_annotations: {summary: Retention removed records that were never counted}
