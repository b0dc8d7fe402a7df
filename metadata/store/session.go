package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	streamName    = "KV_firn"
	keyPrefix     = "$KV.firn."
	allKeys       = keyPrefix + ">"
	checkpointKey = keyPrefix + "checkpoint"
	feedSubjects  = "firn.feed.>"

	requestTimeout = 400 * time.Millisecond
	maxPatience    = 4 // doublings of a timeout
	longTimeout    = requestTimeout << maxPatience
	feedBacklog    = 256
)

var errNoLeader = errors.New("the voters have no leader")

// session is one NATS connection to one voter of a generation. It never reconnects: its user opens another.
type session struct {
	generation generation
	conn       *nats.Conn
	inProcess  bool
	feed       chan *nats.Msg // entries as they commit; any may be missing
	closed     chan struct{}
}

type dialed struct{ conn net.Conn }

func (d dialed) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

// connect uses this agent's own server if it has one, else the voter whose turn it is.
func (s *Store) connect(ctx context.Context, g generation, turn int, timeout time.Duration) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var conn net.Conn
	var err error
	h := s.hostOf(g)
	if h != nil {
		conn, err = h.server.InProcessConn()
	} else {
		voter := g.Voters[turn%len(g.Voters)]
		conn, err = s.dialVoter(ctx, voter, clientService(g, voter.StoreID))
	}
	if err != nil {
		return nil, err
	}
	c := &session{generation: g, inProcess: h != nil, feed: make(chan *nats.Msg, feedBacklog), closed: make(chan struct{})}
	c.conn, err = nats.Connect("nats://"+undialable,
		nats.SetCustomDialer(dialed{conn}), nats.SkipHostLookup(), nats.NoReconnect(), nats.Timeout(timeout),
		nats.UserInfo(natsUser, s.peers.Tokens()[0]), nats.FlusherTimeout(5*time.Second),
		nats.ClosedHandler(func(*nats.Conn) { close(c.closed) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { s.logger.Debug("metadata feed", "error", err) }))
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return c, nil
}

func (c *session) subscribe() error {
	_, err := c.conn.ChanSubscribe(feedSubjects, c.feed)
	return err
}

func (c *session) close() { c.conn.Close() }

type apiResponse interface{ ToError() error }

func (c *session) request(ctx context.Context, timeout time.Duration, msg *nats.Msg, response apiResponse) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := c.conn.RequestMsgWithContext(ctx, msg)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(reply.Data, response); err != nil {
		return err
	}
	return response.ToError()
}

func (c *session) call(ctx context.Context, timeout time.Duration, subjectFormat string, request any, response apiResponse) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return c.request(ctx, timeout, &nats.Msg{Subject: fmt.Sprintf(subjectFormat, streamName), Data: body}, response)
}

// createStream may be repeated. It makes the KV as a stream, since the KV API has no writes conditional on the whole of it.
func (c *session) createStream(ctx context.Context, timeout time.Duration) error {
	return c.call(ctx, timeout, server.JSApiStreamCreateT, server.StreamConfig{
		Name: streamName, Subjects: []string{allKeys}, Replicas: len(c.generation.Voters),
		Storage: server.FileStorage, Retention: server.LimitsPolicy, Discard: server.DiscardNew,
		MaxMsgsPer: 1, AllowRollup: true, DenyDelete: true,
		RePublish: &server.RePublish{Source: allKeys, Destination: feedSubjects},
	}, new(server.JSApiStreamCreateResponse))
}

// info may be stale, as any read may.
func (c *session) info(ctx context.Context, timeout time.Duration) (*server.StreamInfo, error) {
	var response server.JSApiStreamInfoResponse
	if err := c.call(ctx, timeout, server.JSApiStreamInfoT, struct{}{}, &response); err != nil {
		return nil, err
	}
	if response.StreamInfo == nil || (len(c.generation.Voters) > 1 && (response.Cluster == nil || response.Cluster.Leader == "")) {
		return nil, errNoLeader
	}
	return response.StreamInfo, nil
}

func (c *session) lastSequence(ctx context.Context, timeout time.Duration) (uint64, error) {
	info, err := c.info(ctx, timeout)
	if err != nil {
		return 0, err
	}
	return info.State.LastSeq, nil
}

// checkAllCurrent is for a new stream: NATS counts the vote of a server with an empty log only if every other votes too.
func (c *session) checkAllCurrent(ctx context.Context, timeout time.Duration) error {
	info, err := c.info(ctx, timeout)
	if err != nil || len(c.generation.Voters) == 1 {
		return err
	}
	lacking := len(c.generation.Voters) - 1
	for _, follower := range info.Cluster.Replicas {
		if follower.Current {
			lacking--
		}
	}
	if lacking > 0 {
		return fmt.Errorf("%d of the new voters have not caught up", lacking)
	}
	return nil
}

// entryFrom returns the entry at a sequence or, if a checkpoint has replaced it, that checkpoint.
func (c *session) entryFrom(ctx context.Context, timeout time.Duration, sequence uint64) (*entry, error) {
	e, err := c.get(ctx, timeout, server.JSApiMsgGetRequest{Seq: sequence})
	if server.IsNatsErr(err, server.JSNoMessageFoundErr) {
		// Not the next entry that exists: a crash while a checkpoint is stored can leave older ones without theirs.
		return c.get(ctx, timeout, server.JSApiMsgGetRequest{LastFor: checkpointKey})
	}
	return e, err
}

func (c *session) get(ctx context.Context, timeout time.Duration, request server.JSApiMsgGetRequest) (*entry, error) {
	var response server.JSApiMsgGetResponse
	if err := c.call(ctx, timeout, server.JSApiMsgGetT, request, &response); err != nil {
		return nil, err
	}
	if response.Message == nil {
		return nil, errDamaged
	}
	return decodeEntry(response.Message.Data)
}

// put stores an encoded entry only if it directly follows the last one. Repeating it is therefore harmless.
func (c *session) put(ctx context.Context, timeout time.Duration, e *entry, data []byte) error {
	msg := nats.NewMsg(keyPrefix + "decision." + strconv.FormatUint(e.Revision, 10))
	if e.Checkpoint {
		msg.Subject = checkpointKey
		msg.Header.Set(server.JSMsgRollup, server.JSMsgRollupAll)
	}
	msg.Header.Set(server.JSExpectedLastSeq, strconv.FormatUint(e.Revision-1-c.generation.SeedRevision, 10))
	msg.Data = data
	return c.request(ctx, timeout+time.Duration(len(data))*time.Microsecond, msg, new(server.JSPubAckResponse))
}
