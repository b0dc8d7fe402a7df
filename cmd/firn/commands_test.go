package main

import (
	"bufio"
	"context"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/agenttest"
	"firn/agent/status"
	"firn/tier/bucket"
)

func TestCommandsOnOneAgent(t *testing.T) {
	t.Parallel()
	f := agenttest.Start(t, agenttest.Options{})
	base := shellOn(t, f, 0)
	for name, test := range map[string]func(shell, *agenttest.Fleet){
		"the first example":               firstExample,
		"retention and compaction":        retentionAndCompaction,
		"lines as editors save them":      linesAsEditorsSaveThem,
		"any record survives a JSON copy": jsonCopy,
		"bad input says what was written": badInput,
		"positions":                       positions,
		"the end is found past an abort":  endPastAnAbort,
		"groups":                          groups,
		"groups of the newer protocol":    newerGroups,
		"mistakes name the next command":  mistakes,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(base.in(t), f)
		})
	}
}

func firstExample(s shell, _ *agenttest.Fleet) {
	s.pipe("hello\n").run("produce greetings")
	require.Equal(s.t, "hello\n", s.run("consume greetings --max 1"))
	require.Regexp(s.t, `greetings +1 +1 +7d +\d+ B +0 B +ok`, s.run("topic list"))
	require.Equal(s.t, "greetings\n:4\n", s.run("__complete topic describe", "gree"))
	s.refuses("topic delete greetings", "1 record(s), for good: run it again with --yes")
	s.run("topic delete greetings --yes")
	s.refuses("topic describe greetings", "firn topic list")
}

func retentionAndCompaction(s shell, _ *agenttest.Fleet) {
	require.Contains(s.t, s.run("topic create kept -p 2 --retention 36h --retention-size 1GiB"), "2 partition(s), 1 replica(s), keeps 36h, 1.0 GiB per partition.")
	require.Contains(s.t, s.run("topic alter kept --compact -p 3 -c segment.ms=10m"), "3 partition(s), 1 replica(s), keeps latest per key.")
	for _, flags := range []string{"--compact=false", "--unset cleanup.policy", "-c cleanup.policy=compact,delete"} {
		s.refuses("topic alter kept "+flags, "--retention forever")
	}
	s.refuses("topic alter kept --retention-size 5GiB", "--retention forever")
	require.Contains(s.t, s.run("topic alter kept --retention 30d --unset retention.bytes"), "keeps latest per key, 30d.")
	require.Equal(s.t, map[string]string{"cleanup.policy": "compact,delete", "retention.ms": "2592000000", "segment.ms": "600000"},
		decode[describedTopic](s, "topic describe kept").Configs)
	s.pipe("no key\n").refuses("produce kept", "--key")
	require.Contains(s.t, s.run("topic alter kept --compact=false --retention forever"), "keeps everything.")
	s.run("topic create kept --if-not-exists")
	s.refuses("topic create kept", "firn topic alter")
	s.refuses("topic alter kept -p 1", "can only grow")
	s.refuses("topic alter kept --retention 0", "every record at once")
	s.refuses("topic alter kept --retention 1d --replicas 2", "the configs were changed, but not the replicas")
	require.Equal(s.t, "7200000", decode[map[string]string](s, "cluster set log.roll.ms=2h")["log.roll.ms"])
	require.Empty(s.t, decode[map[string]string](s, "cluster set --unset log.roll.ms"))
}

func linesAsEditorsSaveThem(s shell, _ *agenttest.Fleet) {
	inputs := []string{"a\t1\nb\t2\n", "a\t1\rb\t2\r", "\ufeffa\t1\r\n\r\nb\t2", "\xff\xfea\x00\t\x001\x00\r\x00\n\x00b\x00\t\x002\x00"}
	for _, input := range inputs {
		s.pipe(input).run(`produce lines -K \t`)
	}
	require.Equal(s.t, strings.Repeat("a=1\nb=2\n", len(inputs)), s.run("consume lines -e -K ="))

	lines := bufio.NewScanner(iotest.OneByteReader(strings.NewReader("a\r\nbb\r\rc\n\nd")))
	lines.Split(splitLines())
	var got []string
	for lines.Scan() {
		got = append(got, lines.Text())
	}
	require.Equal(s.t, []string{"a", "bb", "", "c", "", "d"}, got)
}

func jsonCopy(s shell, _ *agenttest.Fleet) {
	s.pipe("\xff\r\n\x00").run("produce original --input raw --key k -H trace=1 --compression zstd")
	s.pipe("gone:\n").run("produce original -K : --tombstones")
	s.pipe("empty:\n").run("produce original -K :")
	printed := s.run("consume original -e --json")
	for _, want := range []string{`"valueBase64":"/w0KAA==","headers":[{"key":"trace","value":"1"}]`, `"key":"gone","value":null`, `"key":"empty","value":""`} {
		require.Contains(s.t, printed, want)
	}
	s.pipe(printed).run("produce copy --input json")
	require.Equal(s.t, strings.ReplaceAll(printed, "original", "copy"), s.run("consume copy -e --json"))
}

func badInput(s shell, _ *agenttest.Fleet) {
	s.pipe("a:1\nb\nc:3\n").refuses("produce bad -K :", `1 of 1 record(s) acknowledged: line 2: it has no ":"`)
	s.pipe(`{"key":"a"}`).refuses("produce bad --input json", `no "value"`)
	s.pipe(`{"id":1,"value":"a"}`).refuses("produce bad --input json", `unknown field "id"`)
	large := strings.Repeat("x", 2<<20)
	s.pipe(large).refuses("produce bad", "max.message.bytes")
	s.run("topic alter bad -c max.message.bytes=3MiB")
	s.pipe(large).run("produce bad")
	require.Len(s.t, s.run("consume bad -e"), len("1\n"+large+"\n"))
}

func positions(s shell, _ *agenttest.Fleet) {
	s.run("topic create places -p 2")
	s.pipe(`{"value":"old","timestamp":"2020-01-01T00:00:00Z"}`).run("produce places -p 1 --input json")
	s.pipe("b\nc\n").run("produce places -p 1")
	for flags, want := range map[string]string{
		"--from start": "old\nb\nc\n", "--from end": "", "--from -1": "c\n", "--from -9": "old\nb\nc\n", "--from 2": "c\n",
		"--from 99": "", "--from 1h": "b\nc\n", "-p 0": "", "-p 1 -n 2": "old\nb\n",
	} {
		require.Equal(s.t, want, s.run("consume places -e "+flags), flags)
	}
	s.refuses("consume places -p 2", "choose 0 to 1")
}

func endPastAnAbort(s shell, f *agenttest.Fleet) {
	s.pipe("plain\n").run("produce aborts")
	begin := func(value string) *kgo.Client {
		producer := f.Client(kgo.TransactionalID(value))
		require.NoError(s.t, producer.BeginTransaction())
		require.NoError(s.t, producer.ProduceSync(s.t.Context(), &kgo.Record{Topic: "aborts", Value: []byte(value)}).FirstErr())
		return producer
	}
	aborted := begin("aborted")
	begin("open")
	require.NoError(s.t, aborted.EndTransaction(s.t.Context(), kgo.TryAbort))
	require.Equal(s.t, "plain\n", s.run("consume aborts -e"))
	require.Equal(s.t, "plain\naborted\nopen\n", s.run("consume aborts -e --uncommitted"))
}

func groups(s shell, _ *agenttest.Fleet) {
	s.pipe("1\n2\n3\n").run("produce work")
	require.Equal(s.t, "1\n", s.run("consume work -g crew -n 1"))
	require.Regexp(s.t, `work +0 +1 +3 +2 `, s.run("group describe crew"))
	require.Regexp(s.t, `crew +Empty +classic +2\n`, s.run("group list"))
	s.run("group reset crew --to end --dry-run")
	require.Equal(s.t, "2\n3\n", s.run("consume work -g crew -e"))
	require.Empty(s.t, s.run("consume work -g crew -e"))
	require.Equal(s.t, []movedOffset{{Topic: "work", From: new(int64(3)), To: 2}}, decode[[]movedOffset](s, "group reset crew --to -1"))
	require.Equal(s.t, "3\n", s.run("consume work -g crew -e"))
	s.refuses("group reset crew --to start -t nothing", "no topic")
	s.refuses("group delete crew", "--yes")
	s.run("group delete crew --yes")
	s.refuses("group describe crew", "firn group list")
}

func newerGroups(s shell, f *agenttest.Fleet) {
	s.pipe("1\n").run("produce jobs")
	member := f.Client(kgo.ConsumerGroup("modern"), kgo.ConsumeTopics("jobs"), kgo.ClientID("evil\x1b[2J"), kgo.ServerSideBalancer())
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	require.NoError(s.t, member.PollFetches(ctx).Err())
	g := decode[describedGroup](s, "group describe modern")
	require.Equal(s.t, "consumer", g.Type)
	require.Equal(s.t, g.Members[0].ID, g.Partitions[0].Member)
	require.NotContains(s.t, s.run("group describe modern"), "\x1b")
	s.refuses("group reset modern --to start -t jobs", "stop its consumers")
}

func mistakes(s shell, f *agenttest.Fleet) {
	s.refuses("consume missing", "firn topic create")
	s.refuses("topic lst", "unknown")
	s.refuses("topic describe", "`firn topic describe TOPIC`")
	s.refuses("topic create x --retention 7", "with its unit")
	s.refuses("cluster safe-to-stop 9", "firn cluster status")
	s.refuses("cluster wait --agents 2 --timeout 300ms", "not healthy yet")
	shell{t: s.t, flags: []string{"-b", "127.0.0.1:1"}}.refuses("topic list --timeout 200ms", "cannot connect")

	versions := agenttest.Dial(s.t, f.Agents[0].Address()).Do(kmsg.NewPtrApiVersionsRequest()).(*kmsg.ApiVersionsResponse)
	for _, api := range versions.ApiKeys {
		require.NotEqual(s.t, status.Key.Int16(), api.ApiKey, "only the firn command is told of Firn's own request")
	}
}

func TestFlushFillsTheBucketAndVerifyFindsAndRepairsDamage(t *testing.T) {
	t.Parallel()
	f := agenttest.Start(t, agenttest.Options{})
	s := shellOn(t, f, 0)
	f.Bucket.SetDown(true)
	s.pipe("a\nb\n").run("produce saved")
	require.EqualValues(t, 2, decode[status.Cluster](s, "cluster status").UnsavedOffsets)
	_, err := s.try("cluster flush --timeout 300ms")
	require.Error(t, err)
	f.Bucket.SetDown(false)
	s.run("cluster flush")
	flushed := decode[status.Topic](s, "topic describe saved")
	require.Equal(t, status.Span{BucketEnd: 2, SavedEnd: 2, End: 2}, flushed.Partitions[0].Span)
	require.Equal(t, status.Verified{Partitions: 1, Objects: 1, SizeBytes: flushed.BucketBytes, Problems: []string{}}, decode[status.Verified](s, "cluster verify"))
	deleteObjects := func() {
		require.NoError(t, f.Bucket.List(t.Context(), "topics/", func(o bucket.Object) error {
			if strings.Contains(o.Key, "manifest") {
				return nil
			}
			return f.Bucket.Delete(t.Context(), o.Key)
		}))
	}
	deleteObjects()
	require.Contains(t, s.run("cluster verify"), "1 damaged or missing object(s) were repaired")
	flushed = decode[status.Topic](s, "topic describe saved")

	f.Stop(0)
	f.Configs[0].DataDir = t.TempDir()
	f.Restart(0)
	s.run("cluster wait")
	eventually(t, func() bool { return decode[status.Topic](s, "topic describe saved").BucketBytes == flushed.BucketBytes })

	deleteObjects()
	out, err := s.try("cluster verify saved")
	require.ErrorContains(t, err, "missing or damaged")
	require.Contains(t, out, "saved-0: offsets 0 to 1")
}
