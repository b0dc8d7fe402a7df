package replica

import (
	"context"
	"slices"
	"sync"
	"time"

	"firn/internal/idle"
	"firn/tier"
)

// jobWorkers bounds how many jobs of each kind run at once.
var jobWorkers = [jobKinds]int{jobSync: 32, jobRestore: 16, jobUpload: 64, jobPack: 8}

const (
	// maxUrgentRestores bounds the restores that clients wait for, which pass the queue.
	maxUrgentRestores = 64
	// The others leave the processors to the start of a large cluster, and to its first clients, for this long.
	restoreDelayPerPartition = 200 * time.Microsecond
	maxRestoreDelay          = 3 * time.Second
)

// jobs queues the slow work of partitions. Workers exist only while there is some.
type jobs struct {
	mu            sync.Mutex
	queues        [jobKinds][]*task
	workers       [jobKinds]int
	urgent        int
	restoresBegin time.Time
	// bucketTasks are the restores and uploads, queued or running, so that they can be hastened or called off.
	bucketTasks map[taskKey]*task
}

type taskKey struct {
	partition *Partition
	job       job
}

type task struct {
	taskKey
	leaderEpoch int32
	// fence is set where an earlier leader may still run, with records that this one lacks.
	fence  bool
	tail   tier.ParkedTail
	ctx    context.Context
	cancel context.CancelFunc
	taken  bool
	queued time.Time
}

func (q *jobs) init(partitions int) {
	q.bucketTasks = map[taskKey]*task{}
	q.restoresBegin = time.Now().Add(min(time.Duration(partitions)*restoreDelayPerPartition, maxRestoreDelay))
}

func (m *Manager) start(p *Partition, j job) {
	t := &task{taskKey: taskKey{p, j}, leaderEpoch: p.state.LeaderEpoch, fence: p.state.CheckBucket, tail: tier.ParkedTail(p.state.Tail)}
	q := &m.jobs
	q.mu.Lock()
	defer q.mu.Unlock()
	if j == jobRestore || j == jobUpload {
		t.ctx, t.cancel = context.WithCancel(m.ctx)
		t.queued = time.Now()
		q.bucketTasks[t.taskKey] = t
	}
	q.queues[j] = append(q.queues[j], t)
	if q.workers[j] < jobWorkers[j] {
		q.workers[j]++
		m.running.Go(func() { m.work(j) })
	}
}

func (m *Manager) work(j job) {
	if j == jobRestore {
		idle.Sleep(m.ctx, time.Until(m.jobs.restoresBegin))
	}
	var b Burst
	for t := m.jobs.next(j); t != nil; t = m.jobs.next(j) {
		m.run(&b, t)
	}
}

// next takes a task, or retires the worker.
func (q *jobs) next(j job) *task {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.queues[j]) > 0 {
		t := q.queues[j][0]
		q.queues[j][0], q.queues[j] = nil, q.queues[j][1:]
		if !t.taken {
			t.taken = true
			return t
		}
	}
	q.workers[j]--
	return nil
}

// take empties the front of a queue whose tasks are never hastened.
func (q *jobs) take(j job, most int) []*task {
	q.mu.Lock()
	defer q.mu.Unlock()
	front := q.queues[j][:min(most, len(q.queues[j]))]
	defer clear(front)
	q.queues[j] = q.queues[j][len(front):]
	return slices.Clone(front)
}

func (m *Manager) run(b *Burst, t *task) {
	var err error
	switch log := t.partition.tiered; t.job {
	case jobSync:
		_, err = log.Sync()
	case jobPack:
		m.pack(b, t)
		return
	case jobRestore:
		if t.fence {
			err = log.Fence(t.ctx, t.leaderEpoch)
		}
		if err == nil {
			err = log.Restore(t.ctx)
		}
		if err == nil {
			err = log.Unpark(t.ctx, t.tail)
		}
		if err == nil && t.fence {
			err = log.Refill(t.ctx, t.queued)
		}
	default:
		err = log.Flush(t.ctx)
	}
	if t.job != jobSync {
		if err != nil && t.ctx.Err() == nil {
			m.alarm(t.partition, err)
		}
		t.cancel()
		m.jobs.mu.Lock()
		delete(m.jobs.bucketTasks, t.taskKey)
		m.jobs.mu.Unlock()
	}
	now := time.Now()
	t.partition.finished(b, t.job, t.leaderEpoch, err, now)
	b.Flush(now)
}

// Hasten starts a partition's queued restore now, because a client waits for it.
func (m *Manager) Hasten(p *Partition) {
	q := &m.jobs
	q.mu.Lock()
	defer q.mu.Unlock()
	t := q.bucketTasks[taskKey{p, jobRestore}]
	if t == nil || t.taken || q.urgent >= maxUrgentRestores || m.ctx.Err() != nil {
		return
	}
	t.taken = true
	q.urgent++
	m.running.Go(func() {
		m.run(new(Burst), t)
		q.mu.Lock()
		defer q.mu.Unlock()
		q.urgent--
	})
}

// cancel calls off what a partition was doing with the bucket under a leadership that has ended.
func (q *jobs) cancel(p *Partition) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, j := range [...]job{jobRestore, jobUpload} {
		if t := q.bucketTasks[taskKey{p, j}]; t != nil {
			t.cancel()
		}
	}
}
