// Package console tests the web console in a real browser.
package console

import (
	"context"
	"flag"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

var (
	partitions = flag.Int("partitions", 200, "partitions in the test of a large fleet")
	warmUp     = flag.Duration("warm-up", 0, "how long traffic flows before the first page is opened")
)

const markup = `<img src=x onerror="document.title='ran'">`

// trade produces to three topics at rates that swing, and consumes one, until stop is called.
func trade(t *testing.T, f *harness.Firn) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	producer := f.Client(kgo.ProducerBatchCompression(kgo.NoCompression()))
	consumer := f.Client(kgo.ConsumeTopics("orders"), kgo.ConsumerGroup("billing"), kgo.ClientID("billing-1"), kgo.AutoCommitInterval(time.Second))
	var running sync.WaitGroup
	running.Go(func() {
		for tick, n := 0.0, 0; harness.Sleep(ctx, 50*time.Millisecond); tick++ {
			for topic, records := range map[string]float64{"orders": 40 + 15*math.Sin(tick/70), "clicks": 90 + 50*math.Sin(tick/110), "profiles": 8} {
				for range int(records) {
					n++
					producer.Produce(ctx, &kgo.Record{
						Topic: topic, Key: fmt.Appendf(nil, "customer-%d", n%997), Headers: []kgo.RecordHeader{{Key: "source", Value: []byte("web")}},
						Value: fmt.Appendf(nil, `{"id":%d,"item":"sku-%05d","quantity":%d,"cents":%d}`, n, n*7919%100_000, 1+n%4, n*31%20_000),
					}, nil)
				}
			}
		}
	})
	running.Go(func() {
		for ctx.Err() == nil {
			consumer.PollFetches(ctx)
		}
	})
	stop = func() { cancel(); running.Wait(); consumer.Close() }
	t.Cleanup(func() { cancel(); running.Wait() })
	return stop
}

func commitAll(t *testing.T, f *harness.Firn, group, topic string, partitions int) {
	var offsets kadm.Offsets
	for index := range int32(partitions) {
		offsets.AddOffset(topic, index, 0, -1)
	}
	admin := f.Admin()
	harness.Eventually(t, group+" has committed", func(ctx context.Context) error { return admin.CommitAllOffsets(ctx, group, offsets) })
}

func TestConsoleInABrowser(t *testing.T) {
	f := harness.NewFirn(t, harness.FirnOptions{Agents: 3, Settings: []string{"offsets.topic.num.partitions=3", "group.initial.rebalance.delay.ms=0"}})
	for i, n := range f.Nodes {
		n.Command.Args = append(n.Command.Args, "--rack", fmt.Sprintf("zone-%c", 'a'+i), "--disk-budget", "2GiB")
	}
	f.Start()
	f.WaitVoters()
	f.CreateTopic("orders", 6, "segment.bytes=1048576", "retention.ms=2592000000")
	f.CreateTopic("clicks", 3, "segment.bytes=1048576", "local.retention.bytes=2000000")
	f.CreateTopic("profiles", 2, "cleanup.policy=compact")
	stopTrading := trade(t, f)
	commitAll(t, f, "archive", "clicks", 3)
	chromium, home := startBrowser(t), "http://"+f.Nodes[0].HTTPAddress
	harness.Sleep(t.Context(), *warmUp)
	run := func(name string, fn func(*testing.T, browser)) {
		t.Run(name, func(t *testing.T) { fn(t, browser{t, chromium.session}) })
	}

	run("the fleet renews itself, light and dark", func(t *testing.T, b browser) {
		const background = "getComputedStyle(document.body).backgroundColor"
		b.prefer("light")
		b.open(home)
		evaluate[any](b, "document.getElementById('live').dataset.old = 1")
		b.until("!document.getElementById('live').dataset.old")
		b.sees("Healthy", "zone-c", "controller", "clicks", "KiB/s")
		b.until("document.querySelector('.plot .produced polygon').getBoundingClientRect().height > 10")
		b.resize(1280, 842)
		b.shoot("fleet")
		light := evaluate[string](b, background)
		b.prefer("dark")
		require.NotEqual(t, light, evaluate[string](b, background))
		b.shoot("fleet-dark")
		b.resize(390, 900)
		require.Equal(t, 390, evaluate[int](b, "document.documentElement.scrollWidth"))
		b.shoot("fleet-narrow")
		b.resize(1280, 900)
	})

	run("from the topics to a record", func(t *testing.T, b browser) {
		b.click("Topics")
		b.enter("q", "ORD")
		b.sees("1 topic", "30 days")
		b.click("orders")
		b.until("[...document.querySelectorAll('.tiers .disk')].filter(bar => bar.getBoundingClientRect().height > 0).length === 6")
		b.shoot("topic-dark")
		b.prefer("light")
		b.click("Browse records")
		b.sees(`"item":"sku-`, "source: web")
		b.click("Oldest")
		b.until("document.querySelector('.record td').innerText === '0'")
		b.enter("from", "7")
		b.until("document.querySelector('.record td').innerText === '7'")
		b.shoot("records")
		require.Empty(t, b.complaints())
	})

	run("groups and lag", func(_ *testing.T, b browser) {
		b.click("Groups")
		b.sees("archive", "billing", "Stable")
		b.shoot("groups")
		b.click("billing")
		b.until("document.querySelector('tbody').innerText.includes('billing-1')")
		b.shoot("group")
	})
	stopTrading()

	run("markup stays text", func(t *testing.T, b browser) {
		f.CreateTopic("odd", 1)
		record := &kgo.Record{Topic: "odd", Key: []byte(markup), Value: []byte(markup), Headers: []kgo.RecordHeader{{Key: markup, Value: []byte(markup)}}}
		require.NoError(t, f.Client().ProduceSync(t.Context(), record).FirstErr())
		commitAll(t, f, markup, "odd", 1)
		for _, step := range []func(){
			func() { b.open(home + "/records?topic=odd") },
			func() { b.click("Groups"); b.enter("q", markup); b.sees("1 group") },
			func() { b.click(markup); b.sees("Positions") },
		} {
			step()
			b.sees(markup)
			require.Zero(t, evaluate[int](b, "document.querySelectorAll('main img').length"))
		}
		require.Empty(t, b.complaints())
		evaluate[any](b, "void (document.body.appendChild(document.createElement('script')).textContent = 'window.ran = true')")
		require.Nil(t, evaluate[any](b, "window.ran"))
		require.Contains(t, fmt.Sprint(b.complaints()), "Content Security Policy")
	})

	run("pages stay small in a large fleet", func(t *testing.T, b browser) {
		createMany(t, f)
		for _, path := range []string{"/", "/topics", "/topic?name=wide", "/groups", "/group?id=everything", "/records?topic=orders"} {
			var loadsMs []float64
			var cpu time.Duration
			for range max(1, min(3, *partitions/1000)) {
				before := f.CPU()
				b.open(home + path)
				cpu += f.CPU() - before
				loadsMs = append(loadsMs, evaluate[float64](b, "performance.getEntriesByType('navigation')[0].domComplete"))
				if *partitions >= 1000 {
					time.Sleep(1200 * time.Millisecond) // longer than figures are shared, so that each load gathers anew
				}
			}
			slices.Sort(loadsMs)
			sizeBytes := evaluate[int](b, "performance.getEntriesByType('navigation')[0].decodedBodySize")
			t.Logf("%s: %d bytes, loaded in %.0f ms for %v of the agents' CPU each", path, sizeBytes, loadsMs, cpu/time.Duration(len(loadsMs)))
			require.Less(t, sizeBytes, 64<<10)
			require.Empty(t, b.complaints())
		}
		b.open(home + "/topic?name=wide")
		b.click("Last")
		b.sees(fmt.Sprintf("\n%d\t", *partitions/2-1))
	})

	run("a lost agent is told", func(_ *testing.T, b browser) {
		b.open(home)
		if *shotsDir != "" {
			f.Nodes[2].Kill()
			b.sees("absent")
			b.shoot("fleet-degraded")
		}
		f.Nodes[0].Kill()
		b.sees("could not be renewed")
	})
}

// createMany puts half of the partitions in one topic, on all of which a group has committed, and the rest in topics of five.
func createMany(t *testing.T, f *harness.Firn) {
	f.CreateTopic("wide", *partitions/2)
	var names []string
	for i := range *partitions / 10 {
		names = append(names, fmt.Sprintf("small-%04d", i))
	}
	created, err := f.Admin().CreateTopics(t.Context(), 5, 3, nil, names...)
	require.NoError(t, err)
	require.NoError(t, created.Error())
	f.WaitInSync()
	commitAll(t, f, "everything", "wide", *partitions/2)
}
