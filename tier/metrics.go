package tier

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	refusedWrites, diskErrors, uploadedBytes prometheus.Counter
	failures, repairs                        *prometheus.CounterVec
	uploadBacklogBytes, unsavedAgeSeconds    prometheus.Gauge
	damagedLogs                              prometheus.Gauge
}

func (s *Store) registerMetrics() {
	with := promauto.With(s.options.Metrics)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	gauge := func(name, help string) prometheus.Gauge {
		return with.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	derived := func(name, help string, value func() int64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	s.metrics = metrics{
		refusedWrites: counter("firn_disk_refused_writes_total", "Writes refused because the disk budget was spent."),
		diskErrors:    counter("firn_disk_errors_total", "Reads, writes and syncs that the disk failed."),
		uploadedBytes: counter("firn_uploaded_bytes_total", "Bytes of batches uploaded as segment objects, before compression."),
		failures: with.NewCounterVec(prometheus.CounterOpts{
			Name: "firn_tier_failures_total", Help: "Background work that failed and will be tried again.",
		}, []string{"work"}),
		repairs: with.NewCounterVec(prometheus.CounterOpts{
			Name: "firn_repairs_total", Help: "Damage that was repaired from a good copy.",
		}, []string{"of"}),
		uploadBacklogBytes: gauge("firn_upload_backlog_bytes", "Bytes of rolled segments that this agent has yet to upload."),
		unsavedAgeSeconds:  gauge("firn_unsaved_age_seconds", "Age of the oldest committed byte of a led partition that is in neither an object nor a tail pack."),
		damagedLogs:        gauge("firn_damaged_logs", "Logs with damaged bytes that could not be repaired."),
	}
	derived("firn_disk_used_bytes", "Bytes of logs on the disk.", s.disk.UsedBytes)
	derived("firn_disk_budget_bytes", "The disk budget.", func() int64 { return s.Usage().BudgetBytes })
	derived("firn_disk_limit_bytes", "Use at which writes are refused: the budget, or less on a full volume.", func() int64 { return s.Usage().LimitBytes })
	derived("firn_open_segment_files", "Segment files that are open.", func() int64 { return int64(s.disk.OpenFiles()) })
	derived("firn_compaction_backlog_partitions", "Partitions that wait for compaction or merging.", func() int64 { return int64(s.compacting.backlog()) })
}
