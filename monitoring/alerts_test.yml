# promtool test rules monitoring/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a restart is quiet, a lasting absence is not
    interval: 1m
    input_series:
      - { series: 'up{job="firn",instance="a"}', values: 1 0 0 1 0x10 }
    alert_rule_test:
      - { alertname: FirnAgentDown, eval_time: 8m, exp_alerts: [] }
      - alertname: FirnAgentDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: { job: firn, instance: a, severity: warning }
            exp_annotations: { summary: "a cannot be scraped" }

  - name: a takeover is quiet, a cluster without a controller is not
    interval: 1m
    input_series:
      - { series: 'up{job="firn",instance="a"}', values: 1x10 }
      - { series: 'firn_controller_active{job="firn",instance="a"}', values: 1 0 1 0x5 }
    alert_rule_test:
      - { alertname: FirnNoController, eval_time: 3m, exp_alerts: [] }
      - alertname: FirnNoController
        eval_time: 4m
        exp_alerts:
          - exp_labels: { job: firn, severity: critical }
            exp_annotations: { summary: "No agent is the controller" }

  - name: a wait is one alert, however many agents report it
    interval: 1m
    input_series:
      - { series: 'firn_cluster_waits{job="firn",instance="a",kind="replica",command="c"}', values: 0 0 1x5 }
      - { series: 'firn_cluster_waits{job="firn",instance="b",kind="replica",command="c"}', values: 0 0 1x5 }
    alert_rule_test:
      - { alertname: FirnClusterWaiting, eval_time: 2m, exp_alerts: [] }
      - alertname: FirnClusterWaiting
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: firn, kind: replica, command: c, severity: critical }
            exp_annotations: { summary: "The cluster waits rather than risk acknowledged writes" }

  - name: an agent that waits before it has joined
    interval: 1m
    input_series:
      - { series: 'firn_metadata_waiting{job="firn",instance="a"}', values: 0 0 1x5 }
    alert_rule_test:
      - { alertname: FirnClusterWaiting, eval_time: 2m, exp_alerts: [] }
      - alertname: FirnClusterWaiting
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: firn, severity: critical }
            exp_annotations: { summary: "The cluster waits rather than risk acknowledged writes" }

  - name: a failover is quiet, offline partitions are not
    interval: 1m
    input_series:
      - { series: 'firn_cluster_partitions{job="firn",instance="a",state="offline"}', values: 4 0 4x5 }
      - { series: 'firn_cluster_partitions{job="firn",instance="a",state="all"}', values: 50x7 }
    alert_rule_test:
      - { alertname: FirnPartitionsUnavailable, eval_time: 2m, exp_alerts: [] }
      - alertname: FirnPartitionsUnavailable
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: firn, state: offline, severity: critical }
            exp_annotations: { summary: "4 partitions are offline" }

  - name: healing gets ten minutes
    interval: 1m
    input_series:
      - { series: 'firn_cluster_partitions{job="firn",instance="a",state="under_replicated"}', values: 0 7x15 }
    alert_rule_test:
      - { alertname: FirnUnderReplicated, eval_time: 10m, exp_alerts: [] }
      - alertname: FirnUnderReplicated
        eval_time: 11m
        exp_alerts:
          - exp_labels: { job: firn, severity: warning }
            exp_annotations: { summary: "7 partitions lack a copy" }

  - name: only unclean elections count
    interval: 1m
    input_series:
      - { series: 'firn_controller_elections_total{job="firn",instance="a",kind="clean"}', values: 0+5x9 }
      - { series: 'firn_controller_elections_total{job="firn",instance="a",kind="unclean"}', values: 0x4 1x4 }
    alert_rule_test:
      - { alertname: FirnUncleanElection, eval_time: 4m, exp_alerts: [] }
      - alertname: FirnUncleanElection
        eval_time: 5m
        exp_alerts:
          - exp_labels: { job: firn, severity: critical }
            exp_annotations: { summary: "An unclean election may have lost acknowledged records" }

  - name: a few failed requests are normal
    interval: 1m
    input_series:
      - { series: 'firn_bucket_requests_total{job="firn",instance="a",result="ok"}', values: 0+100x40 }
      - { series: 'firn_bucket_requests_total{job="firn",instance="a",result="error"}', values: 0+1x15 115+100x24 }
    alert_rule_test:
      - { alertname: FirnBucketFailing, eval_time: 15m, exp_alerts: [] }
      - alertname: FirnBucketFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: { job: firn, instance: a, severity: warning }
            exp_annotations: { summary: "50% of the bucket requests of a fail" }

  - name: records wait for the bucket
    interval: 1m
    input_series:
      - { series: 'firn_unsaved_age_seconds{job="firn",instance="a"}', values: 5x5 65+60x5 }
    alert_rule_test:
      - { alertname: FirnBucketBehind, eval_time: 7m, exp_alerts: [] }
      - alertname: FirnBucketBehind
        eval_time: 8m
        exp_alerts:
          - exp_labels: { job: firn, instance: a, severity: critical }
            exp_annotations: { summary: "a holds records or metadata that the bucket should have by now" }

  - name: metadata waits for the bucket
    interval: 1m
    input_series:
      - { series: 'firn_metadata_snapshot_failing{job="firn",instance="a"}', values: 0x5 1x5 }
    alert_rule_test:
      - { alertname: FirnBucketBehind, eval_time: 7m, exp_alerts: [] }
      - alertname: FirnBucketBehind
        eval_time: 8m
        exp_alerts:
          - exp_labels: { job: firn, instance: a, severity: critical }
            exp_annotations: { summary: "a holds records or metadata that the bucket should have by now" }

  - name: a disk full of uploaded segments is only a cache
    interval: 1m
    input_series:
      - { series: 'firn_disk_limit_bytes{job="firn",instance="a"}', values: 100x20 }
      - { series: 'firn_disk_used_bytes{job="firn",instance="a"}', values: 95x20 }
      - { series: 'firn_upload_backlog_bytes{job="firn",instance="a"}', values: 1x9 60x10 }
    alert_rule_test:
      - { alertname: FirnDiskFilling, eval_time: 14m, exp_alerts: [] }
      - alertname: FirnDiskFilling
        eval_time: 15m
        exp_alerts:
          - exp_labels: { job: firn, instance: a, severity: warning }
            exp_annotations: { summary: "Segments awaiting upload take 60% of the disk budget of a" }

  - name: only new refusals count
    interval: 1m
    input_series:
      - { series: 'firn_disk_refused_writes_total{job="firn",instance="a"}', values: 3x6 4 }
    alert_rule_test:
      - { alertname: FirnWritesRefused, eval_time: 6m, exp_alerts: [] }
      - alertname: FirnWritesRefused
        eval_time: 7m
        exp_alerts:
          - exp_labels: { job: firn, instance: a, severity: critical }
            exp_annotations: { summary: "a refuses writes for want of disk space" }

  - name: one disk error is enough
    interval: 1m
    input_series:
      - { series: 'firn_disk_errors_total{job="firn",instance="a"}', values: 0x2 1 }
    alert_rule_test:
      - { alertname: FirnDiskFailing, eval_time: 2m, exp_alerts: [] }
      - alertname: FirnDiskFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: firn, instance: a, severity: critical }
            exp_annotations: { summary: "The disk of a fails or holds damaged bytes" }

  - name: one damaged log is enough
    interval: 1m
    input_series:
      - { series: 'firn_damaged_logs{job="firn",instance="a"}', values: 0x2 1 }
    alert_rule_test:
      - { alertname: FirnDiskFailing, eval_time: 2m, exp_alerts: [] }
      - alertname: FirnDiskFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: firn, instance: a, severity: critical }
            exp_annotations: { summary: "The disk of a fails or holds damaged bytes" }

  - name: one replica error is quiet, a run of them is not
    interval: 1m
    input_series:
      - { series: 'firn_replica_errors_total{job="firn",instance="a"}', values: 0 1x14 2+1x15 }
    alert_rule_test:
      - { alertname: FirnReplicaStuck, eval_time: 12m, exp_alerts: [] }
      - alertname: FirnReplicaStuck
        eval_time: 27m
        exp_alerts:
          - exp_labels: { job: firn, instance: a, severity: warning }
            exp_annotations: { summary: "A replica on a cannot store, load or truncate its log" }

  - name: one damaged object is enough
    interval: 1m
    input_series:
      - { series: 'firn_cold_damaged_total{job="firn",instance="a"}', values: 0x2 1 }
    alert_rule_test:
      - { alertname: FirnObjectDamaged, eval_time: 2m, exp_alerts: [] }
      - alertname: FirnObjectDamaged
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: firn, severity: critical }
            exp_annotations: { summary: "An object in the bucket is missing or corrupt" }

  - name: a backlog that empties is quiet
    interval: 1m
    input_series:
      - { series: 'firn_compaction_backlog_partitions{job="firn",instance="a"}', values: 3x100 0 3x130 }
    alert_rule_test:
      - { alertname: FirnCompactionBehind, eval_time: 200m, exp_alerts: [] }
      - alertname: FirnCompactionBehind
        eval_time: 225m
        exp_alerts:
          - exp_labels: { job: firn, instance: a, severity: warning }
            exp_annotations: { summary: "Partitions on a have queued for compaction for two hours" }

  - name: transactions that end at the first try are quiet
    interval: 1m
    input_series:
      - { series: 'firn_transactions_ending{job="firn",instance="a"}', values: 2x20 }
      - { series: 'firn_transaction_marker_retries_total{job="firn",instance="a"}', values: 0x10 5+5x9 }
    alert_rule_test:
      - { alertname: FirnTransactionsStuck, eval_time: 10m, exp_alerts: [] }
      - alertname: FirnTransactionsStuck
        eval_time: 17m
        exp_alerts:
          - exp_labels: { job: firn, instance: a, severity: warning }
            exp_annotations: { summary: "a cannot write the markers of decided transactions" }

  - name: a group that catches up is quiet
    interval: 1m
    input_series:
      - { series: 'firn_group_lag_offsets{job="firn",instance="a",group="fast",topic="t"}', values: 900000-1000x60 }
      - { series: 'firn_group_lag_offsets{job="firn",instance="a",group="slow",topic="t"}', values: 20000+1000x60 }
    alert_rule_test:
      - { alertname: FirnConsumerFallingBehind, eval_time: 20m, exp_alerts: [] }
      - alertname: FirnConsumerFallingBehind
        eval_time: 40m
        exp_alerts:
          - exp_labels: { job: firn, group: slow, topic: t, severity: warning }
            exp_annotations: { summary: "Group slow falls ever further behind on t" }
