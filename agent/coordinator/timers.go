package coordinator

import (
	"container/heap"
	"time"
)

// timers holds a shard's deadlines behind one runtime timer, which is unset while there are none.
type timers struct {
	byKey map[any]*timer
	queue timerQueue
	sets  uint64
	alarm *time.Timer
	// alarmAt is when alarm fires, or zero. An alarm that comes early finds nothing due and is set again.
	alarmAt time.Time
}

type timer struct {
	key      any
	at       time.Time
	order    uint64
	fn       func(*Op)
	position int
}

func (t *timers) set(key any, at time.Time, fn func(*Op)) {
	t.sets++
	if entry := t.byKey[key]; entry != nil {
		entry.at, entry.order, entry.fn = at, t.sets, fn
		heap.Fix(&t.queue, entry.position)
		return
	}
	if t.byKey == nil {
		t.byKey = map[any]*timer{}
	}
	t.byKey[key] = &timer{key: key, at: at, order: t.sets, fn: fn}
	heap.Push(&t.queue, t.byKey[key])
}

func (t *timers) cancel(key any) {
	if entry := t.byKey[key]; entry != nil {
		heap.Remove(&t.queue, entry.position)
		delete(t.byKey, key)
	}
}

// popDue is called when the alarm has fired. It returns nil if nothing is due.
func (t *timers) popDue(now time.Time) func(*Op) {
	t.alarmAt = time.Time{}
	if len(t.queue) == 0 || t.queue[0].at.After(now) {
		return nil
	}
	entry := t.queue[0]
	t.cancel(entry.key)
	return entry.fn
}

func (t *timers) arm(fire func()) {
	if len(t.queue) == 0 || (!t.alarmAt.IsZero() && !t.alarmAt.After(t.queue[0].at)) {
		return
	}
	t.alarmAt = t.queue[0].at
	if t.alarm == nil {
		t.alarm = time.AfterFunc(time.Until(t.alarmAt), fire)
	} else {
		t.alarm.Reset(time.Until(t.alarmAt))
	}
}

func (t *timers) stop() {
	if t.alarm != nil {
		t.alarm.Stop()
	}
}

// timerQueue is a heap by deadline, then by the order of setting.
type timerQueue []*timer

func (q timerQueue) Len() int { return len(q) }

func (q timerQueue) Less(i, j int) bool {
	if q[i].at.Equal(q[j].at) {
		return q[i].order < q[j].order
	}
	return q[i].at.Before(q[j].at)
}

func (q timerQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].position, q[j].position = i, j
}

func (q *timerQueue) Push(x any) {
	entry := x.(*timer)
	entry.position = len(*q)
	*q = append(*q, entry)
}

func (q *timerQueue) Pop() any {
	last := len(*q) - 1
	entry := (*q)[last]
	(*q)[last] = nil
	*q = (*q)[:last]
	return entry
}
