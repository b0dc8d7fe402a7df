// Package quota meters the bytes that clients produce and fetch on one agent, against Kafka's client quotas.
package quota

import (
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"firn/metadata"
)

// Kind is the key of a quota.
type Kind string

// The kinds.
const (
	Produce Kind = "producer_byte_rate"
	Fetch   Kind = "consumer_byte_rate"
)

const (
	// burst is how much unused quota a client may save up, as Kafka's default windows allow.
	burst = 10 * time.Second
	// maxThrottle bounds one delay. What a client still owes delays its next request.
	maxThrottle = 5 * time.Minute
	// maxAccounts bounds memory. Past it, new clients of one user share an account.
	maxAccounts = 100_000
)

// account is who shares one quota. A part that the quota's entity lacks is empty.
type account struct {
	kind           Kind
	user, clientID string
	// A new rate opens a new account, so that raising a quota ends the pauses at once.
	bytesPerSecond float64
}

// Meter is safe for concurrent use, and its zero value is ready.
type Meter struct {
	limits atomic.Pointer[limits]

	mu sync.Mutex
	// paidUntil is when each account's bytes so far will have been earned.
	paidUntil map[account]time.Time
	swept     time.Time
}

type limits struct {
	image    *metadata.Image
	byEntity map[metadata.QuotaEntity]map[string]float64
}

func (m *Meter) limitsOf(image *metadata.Image) *limits {
	l := m.limits.Load()
	if l == nil || !image.SameQuotas(l.image) {
		l = &limits{image: image, byEntity: map[metadata.QuotaEntity]map[string]float64{}}
		for q := range image.Quotas() {
			l.byEntity[q.Entity] = q.Values
		}
		m.limits.Store(l)
	}
	return l
}

// find takes the most specific quota, in Kafka's order. Without one, the rate is zero.
func (l *limits) find(kind Kind, user, clientID string) (a account) {
	if len(l.byEntity) == 0 {
		return a
	}
	choices := func(name string) [3]metadata.QuotaName {
		return [3]metadata.QuotaName{{Set: true, Name: name}, {Set: true, Default: true}, {}}
	}
	for _, u := range choices(user) {
		for _, c := range choices(clientID) {
			if rate, ok := l.byEntity[metadata.QuotaEntity{User: u, ClientID: c}][string(kind)]; ok {
				a.kind, a.bytesPerSecond = kind, rate
				if u.Set {
					a.user = user
				}
				if c.Set {
					a.clientID = clientID
				}
				return a
			}
		}
	}
	return a
}

// Allowance is the most that a client should be sent at once, and zero while it must pause.
func (m *Meter) Allowance(image *metadata.Image, kind Kind, user, clientID string, now time.Time) (bytes int32) {
	a := m.limitsOf(image).find(kind, user, clientID)
	switch {
	case a.bytesPerSecond <= 0:
		return math.MaxInt32
	case m.charge(a, 0, now) > 0:
		return 0
	}
	return int32(min(math.Ceil(a.bytesPerSecond*burst.Seconds()), math.MaxInt32))
}

// Charge records bytes and returns how long the client must now pause.
func (m *Meter) Charge(image *metadata.Image, kind Kind, user, clientID string, bytes int, now time.Time) time.Duration {
	if a := m.limitsOf(image).find(kind, user, clientID); a.bytesPerSecond > 0 {
		return m.charge(a, bytes, now)
	}
	return 0
}

func (m *Meter) charge(a account, bytes int, now time.Time) time.Duration {
	// Kafka takes a client id of 32 KiB, which must not be kept for each account.
	a.clientID = string([]byte(a.clientID[:min(len(a.clientID), 255)]))
	cost := time.Duration(min(float64(bytes)/a.bytesPerSecond, maxThrottle.Seconds()) * float64(time.Second))

	m.mu.Lock()
	defer m.mu.Unlock()
	m.sweep(now)
	paid, known := m.paidUntil[a]
	if !known && len(m.paidUntil) >= maxAccounts {
		a.clientID = ""
		paid = m.paidUntil[a]
	}
	if earliest := now.Add(-burst); paid.Before(earliest) {
		paid = earliest
	}
	m.paidUntil[a] = paid.Add(cost)
	return min(max(paid.Add(cost).Sub(now), 0), maxThrottle)
}

// sweep forgets the accounts that have saved up all they may.
func (m *Meter) sweep(now time.Time) {
	if m.paidUntil == nil {
		m.paidUntil = map[account]time.Time{}
	}
	if now.Sub(m.swept) > burst {
		m.swept = now
		maps.DeleteFunc(m.paidUntil, func(_ account, paid time.Time) bool { return now.Sub(paid) > burst })
	}
}
