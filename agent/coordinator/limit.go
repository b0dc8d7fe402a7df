package coordinator

import (
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"firn/wire/kafkaerr"
)

// KeyLimit bounds the groups or the transactional ids of a cluster. Each partition takes an equal share, and so needs
// to know nothing of the others.
type KeyLimit struct {
	setting, what string
	logger        *slog.Logger
	warnings      rate.Sometimes
}

// NewKeyLimit takes the names of the setting and of what it counts.
func NewKeyLimit(setting, what string, logger *slog.Logger) *KeyLimit {
	return &KeyLimit{setting: setting, what: what, logger: logger, warnings: rate.Sometimes{Interval: time.Minute}}
}

// Admit refuses a new key to a partition that holds its share of total. It logs that, since most answers carry no message.
func (l *KeyLimit) Admit(held, total int, partitions int32) error {
	if int64(held)*int64(partitions) < int64(total) {
		return nil
	}
	err := kafkaerr.New(kerr.PolicyViolation, "this coordinator has its share of the %d %s that %s allows; raise it, or let unused ones expire sooner",
		total, l.what, l.setting)
	l.warnings.Do(func() { l.logger.Warn("refusing new "+l.what, "cause", err) })
	return err
}
