package fleet

import (
	"context"
	"fmt"
	"strings"

	"firn/metadata"
	"firn/metadata/controller"
)

// maxNamedPartitions bounds the list in the error of a drain that ran out of time.
const maxNamedPartitions = 20

// Drain returns nil once this agent's disk may be thrown away: other agents have taken over
// all that it held, or the whole cluster has parked in the bucket.
func (m *Member) Drain(ctx context.Context) error {
	done := func(img *metadata.Image) bool {
		self := m.selfIn(img)
		return m.store.Parked() || self != nil && self.Released
	}
	pending, cancel := m.until(ctx, done)
	defer cancel()
	result, _ := m.Submit(pending, controller.Drain{Agent: m.ID(), AgentEpoch: m.Epoch()})
	if err := result.FirstErr(); err != nil {
		return err
	}
	<-pending.Done()
	if img := m.Image(); !done(img) {
		return fmt.Errorf("the drain did not finish in time, so keep this agent's disk: %s", m.unfinished(img))
	}
	return nil
}

// unfinished says what a drain is still waiting for.
func (m *Member) unfinished(img *metadata.Image) string {
	var names []string
	total := 0
	for t := range img.Topics() {
		for index, p := range t.Partitions {
			if !controller.DependsOn(p, m.ID()) || p.Parked {
				continue
			}
			if total++; total <= maxNamedPartitions {
				names = append(names, fmt.Sprintf("%s-%d", t.Name, index))
			}
		}
	}
	var causes []string
	if total > 0 {
		causes = append(causes, fmt.Sprintf("it may hold the only copy of records in %d partition(s), among them %s", total, strings.Join(names, ", ")))
	} else {
		causes = append(causes, "the cluster's metadata still depends on it")
	}
	if waits := m.Waits(); len(waits) > 0 {
		causes = append(causes, waits[0].Reason)
	}
	return strings.Join(causes, "; ")
}
