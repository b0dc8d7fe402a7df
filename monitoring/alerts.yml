# For scrape jobs whose name starts with "firn", one job for each cluster.
# docs/monitoring.md says what to do about each alert.
groups:
  - name: firn
    rules:
      - alert: FirnAgentDown
        expr: up{job=~"firn.*"} == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} cannot be scraped" }

      - alert: FirnNoController
        expr: max by (job) (up{job=~"firn.*"}) unless on (job) firn_controller_active == 1
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "No agent is the controller" }

      - alert: FirnClusterWaiting
        expr: max by (job, kind, command) (firn_cluster_waits) > 0 or max by (job) (firn_metadata_waiting) > 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "The cluster waits rather than risk acknowledged writes" }

      - alert: FirnPartitionsUnavailable
        expr: max by (job, state) (firn_cluster_partitions{state=~"offline|under_min_isr"}) > 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $value }} partitions are {{ $labels.state }}" }

      - alert: FirnUnderReplicated
        expr: max by (job) (firn_cluster_partitions{state="under_replicated"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $value }} partitions lack a copy" }

      - alert: FirnUncleanElection
        expr: sum by (job) (increase(firn_controller_elections_total{kind="unclean"}[15m])) > 0
        labels: { severity: critical }
        annotations: { summary: "An unclean election may have lost acknowledged records" }

      - alert: FirnBucketFailing
        expr: >-
          sum by (job, instance) (rate(firn_bucket_requests_total{result="error"}[5m]))
          / sum by (job, instance) (rate(firn_bucket_requests_total[5m])) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $value | humanizePercentage }} of the bucket requests of {{ $labels.instance }} fail" }

      - alert: FirnBucketBehind
        expr: firn_unsaved_age_seconds > 60 or firn_metadata_snapshot_failing == 1
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} holds records or metadata that the bucket should have by now" }

      - alert: FirnDiskFilling
        expr: firn_upload_backlog_bytes / firn_disk_limit_bytes > 0.5
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Segments awaiting upload take {{ $value | humanizePercentage }} of the disk budget of {{ $labels.instance }}" }

      - alert: FirnWritesRefused
        expr: increase(firn_disk_refused_writes_total[5m]) > 0
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} refuses writes for want of disk space" }

      - alert: FirnDiskFailing
        expr: increase(firn_disk_errors_total[15m]) > 0 or firn_damaged_logs > 0
        labels: { severity: critical }
        annotations: { summary: "The disk of {{ $labels.instance }} fails or holds damaged bytes" }

      - alert: FirnReplicaStuck
        expr: increase(firn_replica_errors_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "A replica on {{ $labels.instance }} cannot store, load or truncate its log" }

      - alert: FirnObjectDamaged
        expr: sum by (job) (increase(firn_cold_damaged_total[1h])) > 0
        labels: { severity: critical }
        annotations: { summary: "An object in the bucket is missing or corrupt" }

      - alert: FirnCompactionBehind
        expr: firn_compaction_backlog_partitions > 0
        for: 2h
        labels: { severity: warning }
        annotations: { summary: "Partitions on {{ $labels.instance }} have queued for compaction for two hours" }

      - alert: FirnTransactionsStuck
        expr: firn_transactions_ending > 0 and increase(firn_transaction_marker_retries_total[2m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} cannot write the markers of decided transactions" }

      - alert: FirnConsumerFallingBehind
        expr: >-
          max by (job, group, topic) (firn_group_lag_offsets) > 10000
          and max by (job, group, topic) (deriv(firn_group_lag_offsets[15m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "Group {{ $labels.group }} falls ever further behind on {{ $labels.topic }}" }
