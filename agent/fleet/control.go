package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"firn/metadata"
	"firn/metadata/controller"
	"firn/metadata/store"
)

const (
	// A commit takes queued events up to these limits. One event may bring more records than this by itself.
	maxBatchEvents  = 256
	maxBatchRecords = 10_000
	commitTimeout   = 5 * time.Second
	// minTickInterval keeps a burst of decisions from scanning every partition after each.
	minTickInterval = 50 * time.Millisecond
)

// proposal is an event waiting for the controller's loop.
type proposal struct {
	ctx   context.Context
	event controller.Event
	// done receives one error, nil once outcome is set.
	done    chan error
	outcome outcome
}

// propose has this agent's own controller decide.
func (m *Member) propose(ctx context.Context, event controller.Event) (outcome, error) {
	p := &proposal{ctx: ctx, event: event, done: make(chan error, 1)}
	queue := m.proposals
	for {
		select {
		case queue <- p:
			queue = nil
		case err := <-p.done:
			return p.outcome, err
		case <-ctx.Done():
			return outcome{}, ctx.Err()
		case <-m.life.Done():
			return outcome{}, errClosed
		}
	}
}

// control is the controller's loop. It runs on every agent, and decides only while the Image names this one.
func (m *Member) control() {
	ticks := ticker{Member: m, voterChange: make(chan error, 1)}
	timer := time.NewTimer(0)
	defer timer.Stop()
	var queued []*proposal
	for leading := false; ; {
		changed := m.store.Changed()
		img := m.store.Image()
		if leading != m.controls(img) {
			leading = !leading
			m.store.Lead(leading)
		}
		timer.Stop()
		if leading {
			timer.Reset(ticks.runIfDue(img))
		}
		if queued = m.takeQueued(queued); len(queued) > 0 && m.life.Err() == nil {
			queued = m.decideBatch(queued)
			continue
		}
		select {
		case p := <-m.proposals:
			queued = append(queued, p)
		case err := <-ticks.voterChange:
			ticks.votersChanged(err)
		case <-changed:
		case <-timer.C:
		case <-m.life.Done():
			return
		}
	}
}

func (m *Member) takeQueued(queued []*proposal) []*proposal {
	for len(queued) < maxBatchEvents && len(m.proposals) > 0 {
		queued = append(queued, <-m.proposals)
	}
	return slices.DeleteFunc(queued, func(p *proposal) bool { return p.ctx.Err() != nil })
}

// decideBatch decides on proposals in one commit, and returns those that are still to be decided.
func (m *Member) decideBatch(queued []*proposal) []*proposal {
	basis := m.store.Image()
	if !m.controls(basis) {
		finish(queued, errNotController)
		return nil
	}
	var records []metadata.Record
	taken := 0
	for img := basis; ; {
		p := queued[taken]
		var decided []metadata.Record
		decided, p.outcome.Result = controller.Decide(img, p.event, time.Now())
		records = append(records, decided...)
		if taken++; taken == len(queued) || len(records) >= maxBatchRecords {
			break
		}
		var err error
		if img, err = img.Apply(decided, img.Revision); err != nil {
			finish(queued[:taken], err)
			return queued[taken:]
		}
	}
	// Even a refusal is committed, with no records: only a write proves that the Image it rests on was current.
	committed, err := m.commit(basis, records)
	if errors.Is(err, store.ErrStale) {
		m.awaitNewerThan(basis)
		return queued
	}
	if err == nil {
		for _, p := range queued[:taken] {
			p.outcome.Revision = committed.Revision
		}
	}
	finish(queued[:taken], err)
	return queued[taken:]
}

func finish(proposals []*proposal, err error) {
	for _, p := range proposals {
		p.done <- err
	}
}

// awaitNewerThan gives the store a moment to learn what made an Image stale.
func (m *Member) awaitNewerThan(stale *metadata.Image) {
	ctx, cancel := context.WithTimeout(m.life, retryPause)
	defer cancel()
	_ = m.awaitRevision(ctx, stale.Revision+1)
}

func (m *Member) commit(basis *metadata.Image, records []metadata.Record) (*metadata.Image, error) {
	ctx, cancel := context.WithTimeout(m.life, commitTimeout)
	defer cancel()
	started := time.Now()
	committed, err := m.store.Commit(ctx, basis, records)
	m.metrics.observeCommit(started, err)
	if err == nil {
		m.logChanges(basis, committed)
	} else if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		m.stalledAt.Store(basis)
	}
	return committed, err
}
