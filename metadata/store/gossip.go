package store

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"firn/internal/idle"
)

const (
	gossipService  = "metadata"
	gossipInterval = 250 * time.Millisecond
	gossipTimeout  = 2 * time.Second
	prepareTimeout = 30 * time.Second
	maxGossipBytes = 1 << 20
)

// news is what two stores exchange. It lets an agent find the current voters while the bucket is down.
type news struct {
	From    Voter       `json:"from"`
	Cluster descriptor  `json:"cluster"`
	Prepare *generation `json:"prepare,omitempty"` // asks the receiver to start a server for it
	Refusal string      `json:"refusal,omitempty"`
}

// gossip asks the voters for news whenever the KV does not answer.
func (s *Store) gossip() {
	for {
		select {
		case <-s.askPeers:
		case <-s.ctx.Done():
			return
		}
		ctx, cancel := context.WithTimeout(s.ctx, gossipTimeout)
		var calls sync.WaitGroup
		for _, g := range s.state().needed() {
			for _, voter := range g.Voters {
				calls.Go(func() { _ = s.tell(ctx, voter, nil) })
			}
		}
		calls.Wait()
		cancel()
		idle.Sleep(s.ctx, gossipInterval)
	}
}

func (s *Store) tell(ctx context.Context, voter Voter, prepare *generation) error {
	if voter.StoreID == s.storeID {
		if prepare == nil {
			return nil
		}
		return s.prepareHost(*prepare)
	}
	conn, err := s.dialVoter(ctx, voter, gossipService)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := json.NewEncoder(conn).Encode(news{From: s.Self(), Cluster: s.state().Cluster, Prepare: prepare}); err != nil {
		return err
	}
	reply, err := s.hear(conn)
	if err == nil && reply.Refusal != "" {
		err = errors.New(reply.Refusal)
	}
	return err
}

func (s *Store) serveGossip(conn net.Conn) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(prepareTimeout))
	request, err := s.hear(conn)
	if err != nil {
		return
	}
	reply := news{From: s.Self(), Cluster: s.state().Cluster}
	if request.Prepare != nil {
		if err := s.prepareHost(*request.Prepare); err != nil {
			reply.Refusal = err.Error()
		}
	}
	_ = json.NewEncoder(conn).Encode(reply)
}

func (s *Store) hear(conn net.Conn) (n news, err error) {
	if err := json.NewDecoder(io.LimitReader(conn, maxGossipBytes)).Decode(&n); err != nil {
		return n, err
	}
	if len(n.Cluster.Generation.Voters) == 0 {
		return n, errors.New("an agent described a cluster without voters")
	}
	s.adopt(n.Cluster)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.local.Cluster.Generation.hasVoter(n.From.StoreID) {
		s.heard[n.From.StoreID], s.answeredAt[n.From.StoreID] = n.From.Address, time.Now()
	}
	return n, nil
}

// VotersAnswer reports whether a majority of the voters has lately been up on its own disks, however slow the KV is.
func (s *Store) VotersAnswer() bool { return s.votersAnswered(waitWarningInterval) }

func (s *Store) votersAnswered(within time.Duration) bool {
	if answered := s.lastLeader.Load(); answered != nil && time.Since(*answered) < vetoWindow {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	voters, up := s.local.Cluster.Generation.Voters, 0
	for _, voter := range voters {
		if voter.StoreID == s.storeID || time.Since(s.answeredAt[voter.StoreID]) < within {
			up++
		}
	}
	return 2*up > len(voters)
}

func (s *Store) addressOf(voter Voter) string {
	if voter.StoreID == s.storeID {
		return s.peers.Address()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if address, ok := s.heard[voter.StoreID]; ok {
		return address
	}
	for _, g := range s.local.needed() {
		if seat := g.seat(voter.StoreID); seat >= 0 {
			return g.Voters[seat].Address
		}
	}
	return voter.Address
}

// noteMoves takes the addresses that voters have changed in cluster.json.
func (s *Store) noteMoves(published generation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := &s.local.Cluster.Generation
	if published.ID != known.ID || slices.Equal(published.Voters, known.Voters) {
		return
	}
	for _, voter := range published.Voters {
		if !slices.Contains(known.Voters, voter) {
			delete(s.heard, voter.StoreID)
		}
	}
	known.Voters = published.Voters
	s.saveLocked()
	s.notifyLocked()
}

func (s *Store) dialVoter(ctx context.Context, voter Voter, service string) (net.Conn, error) {
	return s.peers.Dial(ctx, s.addressOf(voter), service)
}
