package console_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"html"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"firn/agent"
	"firn/agent/agenttest"
	"firn/agent/auth/certs"
)

const patience = 90 * time.Second

// browser reads pages as their text, with single spaces between elements.
type browser struct {
	t      *testing.T
	base   string
	client *http.Client
}

var tags = regexp.MustCompile(`(<[^>]*>)+`)

func (b browser) get(path string) (status int, text string) {
	response, err := b.client.Get(b.base + path)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, html.UnescapeString(tags.ReplaceAllString(string(body), " "))
}

// sees waits for a page with the status and all the texts, and returns it.
func (b browser) sees(status int, path string, texts ...string) (page string) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(c *assert.CollectT) {
		var got int
		got, page = b.get(path)
		assert.Equal(c, status, got, page)
		for _, text := range texts {
			assert.Contains(c, page, text)
		}
	}, patience, 50*time.Millisecond, path)
	return page
}

func (b browser) shows(path string, texts ...string) string {
	b.t.Helper()
	return b.sees(http.StatusOK, path, texts...)
}

func createTopic(t *testing.T, client *kgo.Client, name string, partitions int32, copies int16, configs map[string]*string) {
	_, err := kadm.NewClient(client).CreateTopic(t.Context(), partitions, copies, configs, name)
	require.NoError(t, err)
}

func produce(t *testing.T, client *kgo.Client, records ...*kgo.Record) {
	require.NoError(t, client.ProduceSync(t.Context(), records...).FirstErr())
}

var epoch = time.Now().UTC().Add(-time.Hour).Truncate(time.Second)

// numbered records have the value #n#, and are stamped n seconds after epoch.
func numbered(topic string, from, to int) (records []*kgo.Record) {
	for n := from; n < to; n++ {
		records = append(records, &kgo.Record{Topic: topic, Value: fmt.Appendf(nil, "#%d#", n), Timestamp: epoch.Add(time.Duration(n) * time.Second)})
	}
	return records
}

func requireNumbers(t *testing.T, page string, from, to int) {
	t.Helper()
	var want []string
	for _, record := range numbered("", from, to) {
		want = append(want, string(record.Value))
	}
	require.Equal(t, want, regexp.MustCompile(`#\d+#`).FindAllString(page, -1))
}

func commit(t *testing.T, client *kgo.Client, group, topic string, offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	require.Eventually(t, func() bool {
		return kadm.NewClient(client).CommitAllOffsets(t.Context(), group, offsets) == nil
	}, patience, 50*time.Millisecond)
}

var fewInternalPartitions = []string{"offsets.topic.num.partitions=3", "transaction.state.log.num.partitions=1"}

func TestEveryAgentShowsTheWholeFleet(t *testing.T) {
	f := agenttest.Start(t, agenttest.Options{Agents: 3, Settings: fewInternalPartitions})
	client := f.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	var browsers []browser
	for _, a := range f.Agents {
		browsers = append(browsers, browser{t, "http://" + a.HTTPAddress(), http.DefaultClient})
	}
	first := func(t *testing.T) browser { return browser{t, browsers[0].base, http.DefaultClient} }
	createTopic(t, client, "log", 1, 3, map[string]*string{"local.retention.bytes": new("1")})
	produce(t, client, numbered("log", 0, 40)...)
	for _, a := range f.Agents {
		require.NoError(t, a.Replicas().Flush(t.Context()))
	}
	produce(t, client, numbered("log", 40, 60)...)
	commit(t, client, "slow", "log", 18)

	t.Run("records are paged across bucket and disk", func(t *testing.T) {
		b := first(t)
		b.shows("/topic?name=log", "Of 60 offsets: 20 on disk, 40 in segment objects")
		for _, other := range browsers {
			b.base = other.base
			requireNumbers(t, b.shows("/records?topic=log"), 35, 60)
			requireNumbers(t, b.shows("/records?topic=log&from=0"), 0, 25)
		}
		requireNumbers(t, b.shows("/records?topic=log&before=10"), 0, 10)
		requireNumbers(t, b.shows("/records?topic=log&from=+30+"), 30, 55)
		requireNumbers(t, b.shows("/records?topic=log&from="+url.QueryEscape(epoch.Add(7*time.Second).Format(time.DateTime))), 7, 32)
		b.shows("/records?topic=log&from=1,000", "There are no records here.")
	})

	t.Run("what is newer than the shared figures is found at once", func(t *testing.T) {
		b := first(t)
		b.shows("/topics")
		createTopic(t, client, "new", 1, 3, nil)
		status, page := b.get("/topic?name=new")
		require.Equal(t, http.StatusOK, status, page)
		b.shows("/groups")
		commit(t, client, "new", "new", 0)
		status, page = b.get("/group?id=new")
		require.Equal(t, http.StatusOK, status, page)
	})

	t.Run("mistakes are explained", func(t *testing.T) {
		b := first(t)
		b.sees(http.StatusBadRequest, "/records?topic=log&from=soon", "neither an offset nor a time")
		b.sees(http.StatusNotFound, "/records?topic=log&partition=-1", "from 0 to 0")
		b.sees(http.StatusNotFound, "/topic?name=none", `no topic "none"`)
		b.sees(http.StatusNotFound, "/group?id=none", `no group "none"`)
		b.sees(http.StatusNotFound, "/elsewhere")
	})

	t.Run("bytes are text, and transactions are marked", func(t *testing.T) {
		createTopic(t, client, "odd", 1, 3, nil)
		produce(t, client,
			&kgo.Record{Topic: "odd", Key: []byte{0, 0xff}, Value: []byte("<b>bold</b>"), Headers: []kgo.RecordHeader{{Key: "<i>"}, {Key: "k", Value: []byte("v")}}},
			&kgo.Record{Topic: "odd", Value: []byte(strings.Repeat("long", 100_000))})
		writer := f.Client(kgo.TransactionalID("writer"))
		require.NoError(t, writer.BeginTransaction())
		produce(t, writer, &kgo.Record{Topic: "odd", Value: []byte("regret")})
		first(t).shows("/records?topic=odd", "not yet stable regret")
		require.NoError(t, writer.EndTransaction(t.Context(), kgo.TryAbort))
		page := first(t).shows("/records?topic=odd", `"\x00\xff" <b>bold</b> <i>:  null k:  v`, "… 391 KiB", "aborted regret", "abort marker")
		require.Less(t, len(page), 10_000)
	})

	t.Run("a record is cut at its limits", func(t *testing.T) {
		createTopic(t, client, "cut", 1, 3, nil)
		fill := strings.Repeat
		for _, over := range []int{0, 1} {
			header := kgo.RecordHeader{Key: fill("γ", 128) + fill("!", over), Value: []byte(fill("δ", 128) + fill("!", over))}
			produce(t, client, &kgo.Record{
				Topic: "cut", Key: []byte(fill("α", 128) + fill("!", over)), Value: []byte(fill("β", 2048) + fill("!", over)),
				Headers: slices.Repeat([]kgo.RecordHeader{header}, 16+over),
			})
		}
		page := first(t).shows("/records?topic=cut", "1 more")
		require.NotContains(t, page, "!")
		for mark, each := range map[string]int{"α": 128, "β": 2048, "γ": 16 * 128, "δ": 16 * 128} {
			require.Equal(t, 2*each, strings.Count(page, mark), mark)
		}
	})

	t.Run("the newest records are found across what compaction removed", func(t *testing.T) {
		createTopic(t, client, "sparse", 1, 3, map[string]*string{"cleanup.policy": new("compact"), "min.cleanable.dirty.ratio": new("0")})
		records := numbered("sparse", 0, 500)
		for n, record := range records {
			record.Key = fmt.Append(nil, min(n, 30))
		}
		produce(t, client, records...)
		for _, a := range f.Agents {
			require.NoError(t, a.Replicas().Flush(t.Context()))
		}
		page := first(t).shows("/records?topic=sparse", "#6#", "#499#")
		requireNumbers(t, strings.Replace(page, "#499#", "", 1), 6, 30)
	})

	t.Run("lag", func(t *testing.T) {
		b := first(t)
		for _, other := range browsers {
			b.base = other.base
			b.shows("/groups", "slow Empty 0 log 42")
		}
		b.shows("/group?id=slow", "log 0 – 18 60 42")
		require.Eventually(t, func() bool {
			found := 0
			for _, b := range browsers {
				_, metrics := b.get("/metrics")
				found += strings.Count(metrics, `firn_group_lag_offsets{group="slow",topic="log"} 42`)
			}
			return found == 1
		}, patience, 50*time.Millisecond)
	})

	t.Run("long tables are paged", func(t *testing.T) {
		createTopic(t, client, "wide", 60, 1, nil)
		first(t).shows("/topic?name=wide&page=999", "51 to 60 of 60")
		require.NotContains(t, first(t).shows("/topics?q=+WID", "1 topic", "wide"), "odd")
	})

	t.Run("P8 a wait names its command", func(t *testing.T) {
		b := first(t)
		b.shows("/", "Healthy", "Agents serving 3 of 3")
		f.Halt(2)
		b.shows("/", "Agents serving 2 of 3", "absent", "Firn is waiting", "To stop waiting and accept the risk:  firn ")
		b.shows("/topic?name=wide", "offline", "No leader gave figures.")
	})
}

const secret = "console-test-secret-0123456789abcdefghijklmnop"

func trustInFleet(t *testing.T) *tls.Config {
	authority, err := certs.New(secret)
	require.NoError(t, err)
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AppendCertsFromPEM(authority.PEM())
	return trust
}

func TestAClientCertificateLogsIn(t *testing.T) {
	public, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "ops"}, NotBefore: epoch, NotAfter: epoch.Add(24 * time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "clients.pem")
	require.NoError(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	f := agenttest.Start(t, agenttest.Options{
		Settings:  []string{"ssl.client.auth=required", "firn.tls.client.ca.file=" + file, "super.users=User:CN=ops"},
		Configure: func(_ int, c *agent.Config) { c.Secrets = []string{secret} },
	})
	with := func(shown ...tls.Certificate) browser {
		config := trustInFleet(t)
		config.Certificates = shown
		return browser{t, "https://" + f.Agents[0].HTTPAddress(), &http.Client{Transport: &http.Transport{TLSClientConfig: config}}}
	}
	with(tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}).shows("/", "CN=ops", "Agents serving")
	with().sees(http.StatusForbidden, "/", "client certificate")
}

func TestUsersSeeWhatTheirACLsAllow(t *testing.T) {
	f := agenttest.Start(t, agenttest.Options{Settings: fewInternalPartitions, Configure: func(_ int, c *agent.Config) {
		c.Secrets, c.AdminPassword = []string{secret}, "admin-password"
	}})
	trust := trustInFleet(t)
	client := f.Client(kgo.DialTLSConfig(trust), kgo.SASL(plain.Auth{User: "admin", Pass: "admin-password"}.AsMechanism()))
	admin := kadm.NewClient(client)
	for _, topic := range []string{"readable", "listed", "hidden"} {
		createTopic(t, client, topic, 1, 1, nil)
		produce(t, client, numbered(topic, 0, 5)...)
		commit(t, client, "shared", topic, 1)
	}
	commit(t, client, "private", "readable", 1)
	_, err := admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "app", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "app-password"}})
	require.NoError(t, err)
	for _, acl := range []*kadm.ACLBuilder{
		kadm.NewACLs().Topics("readable").Operations(kadm.OpRead),
		kadm.NewACLs().Topics("listed").Groups("shared").Operations(kadm.OpDescribe),
	} {
		_, err = admin.CreateACLs(t.Context(), acl.Allow("User:app").ResourcePatternType(kadm.ACLPatternLiteral))
		require.NoError(t, err)
	}

	address, web := f.Agents[0].HTTPAddress(), &http.Client{Transport: &http.Transport{TLSClientConfig: trust}}
	silent, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer silent.Close()
	as := func(prefix string) browser { return browser{t, prefix + address, web} }
	as("http://").shows("/readyz")
	as("https://app:wrong@").sees(http.StatusUnauthorized, "/metrics")
	require.NotContains(t, as("http://").shows("/metrics", "firn_produced_bytes_total", `firn_group_lag_offsets{group="",topic=""} 16`), "shared")
	as("https://app:wrong@").sees(http.StatusUnauthorized, "/")
	for _, path := range []string{"/", "/topics", "/topic?name=listed", "/records?topic=readable", "/groups", "/group?id=shared"} {
		as("https://").sees(http.StatusUnauthorized, path)
	}
	root := as("https://admin:admin-password@")
	root.shows("/", "Agents serving", "hidden", "7 days")
	root.shows("/groups", "private", "shared Empty 0 hidden listed readable 12")

	app := as("https://app:app-password@")
	requireNumbers(t, app.shows("/records?topic=readable"), 0, 5)
	pages := app.shows("/", "readable", "right to Describe the cluster") + app.shows("/topics", "2 topics") + app.shows("/topic?name=listed") +
		app.shows("/groups", "shared Empty 0 listed readable 8") + app.shows("/group?id=shared", "Lag 8")
	require.NotContains(t, app.shows("/metrics", `{group="shared",topic="listed"} 4`, `{group="",topic=""} 8`), "hidden")
	for _, unseen := range []string{"hidden", "private", "__consumer_offsets", "7 days", "Browse records", f.Agents[0].Address()} {
		require.NotContains(t, pages, unseen)
	}
	for _, path := range []string{"/records?topic=listed", "/topic?name=hidden", "/topic?name=none", "/group?id=private", "/group?id=none"} {
		app.sees(http.StatusForbidden, path, "User:app")
	}
	_, err = admin.AlterUserSCRAMs(t.Context(), []kadm.DeleteSCRAM{{User: "app", Mechanism: kadm.ScramSha256}}, nil)
	require.NoError(t, err)
	app.sees(http.StatusUnauthorized, "/topics")
}
