package fleet

import (
	"context"
	"time"

	"firn/internal/idle"
	"firn/metadata"
	"firn/metadata/controller"
)

const sweepInterval = time.Second

// SweepFunc deletes every object of a deleted topic from the bucket.
type SweepFunc = func(ctx context.Context, topicID [16]byte) error

// OnSweep sets what this agent runs, while it is the controller, for each deleted topic.
func (m *Member) OnSweep(fn SweepFunc) { m.sweep.Store(&fn) }

func (m *Member) sweepTopics() {
	hasWork := func(img *metadata.Image) bool {
		for range img.DeletedTopics() {
			return m.controls(img)
		}
		return false
	}
	for m.await(m.life, hasWork) == nil && idle.Sleep(m.life, sweepInterval) {
		sweep := m.sweep.Load()
		for deleted := range m.Image().DeletedTopics() {
			// Until the bucket records the deletion, a recovery would bring the topic back and need its objects.
			if sweep == nil || deleted.Revision > m.store.SnapshotRevision() {
				continue
			}
			err := (*sweep)(m.life, deleted.ID)
			if err == nil {
				_, err = m.propose(m.life, controller.TopicSwept{TopicID: deleted.ID})
			}
			if err != nil && m.life.Err() == nil {
				m.logger.Warn("could not remove a deleted topic from the bucket; will try again", "topic", deleted.Name, "error", err)
				idle.Sleep(m.life, waitLogDelay)
			}
		}
	}
}
