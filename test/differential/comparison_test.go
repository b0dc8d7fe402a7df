package differential_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// comparison is what has been seen in the two transcripts.
type comparison struct {
	t *testing.T
	// compared and accepted count answers by API and version: all, and those without any error.
	compared, accepted map[string]int
	seen               map[*intention]int // a seed for each
	unintended         map[string]string  // one example of each kind
}

func newComparison(t *testing.T) *comparison {
	return &comparison{t: t, compared: map[string]int{}, accepted: map[string]int{}, seen: map[*intention]int{}, unintended: map[string]string{}}
}

func compare(t *testing.T, kafka, firn transcript) {
	c := newComparison(t)
	for i, seed := range seeds() {
		c.episode(seed, kafka.episodes[i], firn.episodes[i])
	}
	for _, kind := range slices.Sorted(maps.Keys(c.unintended)) {
		t.Error(c.unintended[kind])
	}
	for _, i := range intended {
		t.Logf("seen at seed %d: %s", c.seen[i], i.what)
	}
	t.Logf("compared %d answers, %d of them without an error, at %d versions of %d APIs",
		sum(c.compared), sum(c.accepted), len(c.compared), len(firn.versions))
	assert.Empty(t, unlistedSettings(t, kafka.settings), "docs/settings.md must say what becomes of each of Kafka's settings")
	// Other seeds need not reach everything.
	if *firstSeed == 0 {
		assert.Empty(t, c.unseen(), "these differences are listed, but did not occur")
		assert.Empty(t, c.untried(firn.versions), "these are advertised, but were not compared")
	}
}

func sum(counts map[string]int) (total int) {
	for _, count := range counts {
		total += count
	}
	return total
}

func label(key kmsg.Key, version int16) string { return fmt.Sprintf("%s v%d", key.Name(), version) }

func (c *comparison) unseen() (listed []string) {
	for _, i := range intended {
		if c.seen[i] == 0 {
			listed = append(listed, i.what)
		}
	}
	return listed
}

// untried names the versions that were never compared, and the APIs that only ever refused.
func (c *comparison) untried(served versions) (labels []string) {
	for key, api := range served {
		accepted := 0
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			if accepted += c.accepted[label(key, version)]; c.compared[label(key, version)] == 0 {
				labels = append(labels, label(key, version))
			}
		}
		if accepted == 0 {
			labels = append(labels, key.Name()+" without an error")
		}
	}
	return labels
}

// episode compares one sequence, up to where the brokers come to differ in state.
func (c *comparison) episode(seed int, kafka, firn []exchange) {
	for step, e := range kafka {
		got, label := firn[step].answer, label(e.key, e.version)
		if c.compared[label]++; !e.answer.failed() {
			c.accepted[label]++
		}
		request := fmt.Sprintf("%s as %s%s: %s", label, e.user, e.remark, e.request)
		story := fmt.Sprintf("seed %d step %d: %.900s\n  kafka: %.500s\n  firn:  %.500s", seed, step, request, e.answer, got)
		if *trace {
			c.t.Log(story)
		}
		found := differences(e.key.Name(), e.answer, got)
		// Requests are made from earlier answers, so they differ only if a difference went unnoticed.
		parted := e.request.String() != firn[step].request.String()
		if parted {
			found = []difference{{"the request " + e.key.Name(), e.request.String(), firn[step].request.String()}}
		}
		for _, d := range found {
			if i, p := findPattern(request, d); p != nil {
				c.seen[i], parted = cmp.Or(c.seen[i], seed), parted || p.parts
				continue
			}
			if parted = parted || d.isOutcome() && changesState(e.key); c.unintended[d.kind()] == "" {
				c.unintended[d.kind()] = fmt.Sprintf("%.400s\n%s", d, story)
			}
		}
		if parted {
			return
		}
	}
}

func changesState(key kmsg.Key) bool {
	return !strings.HasPrefix(key.Name(), "List") && !strings.Contains(key.Name(), "Describe") && !strings.Contains(key.Name(), "Fetch")
}

func TestComparisonReportsWhatIsUnlistedUnseenOrUntried(t *testing.T) {
	said := func(response *kmsg.HeartbeatResponse) []exchange {
		return []exchange{{key: kmsg.Heartbeat, answer: new(world).tree(response)}}
	}
	served := versions{kmsg.Heartbeat: {MaxVersion: 1}}
	c := newComparison(t)
	c.episode(1, said(&kmsg.HeartbeatResponse{}), said(&kmsg.HeartbeatResponse{}))
	assert.Empty(t, c.unintended)
	assert.NotEmpty(t, c.unseen())
	assert.Equal(t, []string{"Heartbeat v1"}, c.untried(served))

	c.episode(1, said(&kmsg.HeartbeatResponse{}), said(&kmsg.HeartbeatResponse{ErrorCode: 25}))
	c.episode(1, said(&kmsg.HeartbeatResponse{}), said(&kmsg.HeartbeatResponse{ThrottleMillis: 1}))
	assert.Len(t, c.unintended, 2)
}
