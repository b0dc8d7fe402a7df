package fleet

import (
	"context"
	"errors"
	"maps"
	"slices"
	"syscall"
	"time"

	"firn/agent/peer"
	"firn/internal/idle"
	"firn/metadata"
	"firn/metadata/controller"
	"firn/metadata/store"
)

const (
	methodProbe = "fleet.probe"

	probeInterval = 200 * time.Millisecond
	// vouchTimeout bounds the question to the other voters before a takeover.
	vouchTimeout = 300 * time.Millisecond
	// maxImageLag is how long an agent that answers may fail to follow the metadata before it counts as silent.
	maxImageLag = 10 * time.Second
)

// heartbeat answers a probe.
type heartbeat struct {
	ProcessID       string
	Revision        uint64
	HearsController bool
}

func (m *Member) serveProbe(context.Context, struct{}) (heartbeat, error) {
	if m.life.Err() != nil {
		return heartbeat{}, errClosed
	}
	return heartbeat{m.registration.ProcessID, m.Image().Revision, m.hearsController.Load()}, nil
}

func (m *Member) probe(ctx context.Context, address string, timeout time.Duration) (heartbeat, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return peer.Call[struct{}, heartbeat](ctx, m.options.Peers, address, methodProbe, struct{}{})
}

// watched is one registration that this agent probes.
type watched struct {
	controller.Detector
	agent   *metadata.Agent
	probing bool
	// owedRevision is what this agent's own Image had reached at owedSince. current is whether the last answer had too.
	owedRevision uint64
	owedSince    time.Time
	current      bool
}

type probeResult struct {
	target *watched
	answer heartbeat
	err    error
}

// watcher is the failure detection of one agent. The controller probes every agent, and voters probe the controller.
type watcher struct {
	*Member
	targets map[controller.Member]*watched
	results chan probeResult
	// acted receives when the verdict or takeover under way has ended; there is one at a time.
	acted  chan struct{}
	acting bool
}

func (m *Member) watchAgents() {
	w := watcher{Member: m, targets: map[controller.Member]*watched{}, results: make(chan probeResult), acted: make(chan struct{}, 1)}
	clock := time.NewTicker(probeInterval)
	defer clock.Stop()
	for tick := true; ; tick = false {
		changed := m.store.Changed()
		w.review(tick)
		select {
		case result := <-w.results:
			w.record(result)
		case <-w.acted:
			w.acting = false
		case <-clock.C:
			w.review(true)
		case <-changed:
		case <-m.life.Done():
			return
		}
	}
}

func memberOf(agent *metadata.Agent) controller.Member {
	return controller.Member{ID: agent.ID, Epoch: agent.Epoch}
}

func (m *Member) votes() bool {
	return slices.ContainsFunc(m.store.Voters(), func(v store.Voter) bool { return v.StoreID == m.registration.StoreID })
}

// review brings the targets in line with the Image, probes them if a tick has passed, and acts on what is known.
func (w *watcher) review(tick bool) {
	img := w.store.Image()
	controlling, votes := w.controls(img), w.votes()
	wanted := func(agent *metadata.Agent) bool {
		return agent != nil && !agent.Released && agent.ProcessID != w.registration.ProcessID &&
			(controlling || votes && agent.ID == img.Cluster.Controller)
	}
	maps.DeleteFunc(w.targets, func(member controller.Member, _ *watched) bool {
		return !wanted(img.Agent(member.ID)) || img.Agent(member.ID).Epoch != member.Epoch
	})
	for _, agent := range img.Agents() {
		if wanted(agent) {
			w.watch(agent, img, tick)
		}
	}
	if controlling {
		w.hearsController.Store(true)
		w.judge(img)
	} else {
		w.checkController(img, votes)
	}
}

func (w *watcher) watch(agent *metadata.Agent, img *metadata.Image, tick bool) {
	target, known := w.targets[memberOf(agent)]
	if !known {
		target = &watched{owedRevision: img.Revision, owedSince: time.Now()}
		w.targets[memberOf(agent)] = target
	}
	target.agent = agent
	target.Advance(time.Now())
	if target.probing || known && !tick {
		return
	}
	target.probing = true
	w.workers.Go(func() {
		answer, err := w.probe(w.life, agent.PeerAddress, controller.SilenceLimit)
		select {
		case w.results <- probeResult{target, answer, err}:
		case <-w.life.Done():
		}
	})
}

func (w *watcher) record(result probeResult) {
	target := result.target
	target.probing, target.current = false, false
	switch {
	case errors.Is(result.err, syscall.ECONNREFUSED), result.err == nil && result.answer.ProcessID != target.agent.ProcessID:
		target.Refused()
	case result.err != nil:
	case result.answer.Revision >= target.owedRevision:
		target.owedRevision, target.owedSince, target.current = w.store.Image().Revision, time.Now(), true
		target.Heard()
	case time.Since(target.owedSince) < maxImageLag:
		target.Heard()
	}
}

// act runs work in the background, unless earlier work is still running.
func (w *watcher) act(work func()) {
	if w.acting {
		return
	}
	w.acting = true
	w.workers.Go(func() {
		work()
		idle.Sleep(w.life, retryPause)
		w.acted <- struct{}{}
	})
}

// judge fences the agents that are dead, and lets those back in that answer with a current Image.
func (w *watcher) judge(img *metadata.Image) {
	var verdicts controller.Liveness
	for _, agent := range img.Agents() {
		switch target := w.targets[memberOf(agent)]; {
		case target == nil:
		case agent.Live() && target.Dead():
			verdicts.Fence = append(verdicts.Fence, memberOf(agent))
		case agent.Fenced && target.current && target.Healthy():
			verdicts.Unfence = append(verdicts.Unfence, memberOf(agent))
		}
	}
	if len(verdicts.Fence)+len(verdicts.Unfence) == 0 || w.store.Parked() {
		return
	}
	w.act(func() {
		// A verdict that could not be committed promptly is out of date; the next review makes a new one.
		ctx, cancel := context.WithTimeout(w.life, controller.SilenceLimit)
		defer cancel()
		_, _ = w.propose(ctx, verdicts)
	})
}

// checkController takes over, on a voter, when there is no controller or it is dead.
func (w *watcher) checkController(img *metadata.Image, votes bool) {
	var target *watched
	if agent := img.Agent(img.Cluster.Controller); agent != nil {
		target = w.targets[memberOf(agent)]
	}
	w.hearsController.Store(target != nil && target.Healthy())
	if !votes || w.store.Parked() || target != nil && !target.Dead() {
		return
	}
	w.act(func() { w.takeOver(img, target != nil) })
}

func (m *Member) takeOver(img *metadata.Image, depose bool) {
	var fence []controller.Member
	if depose {
		suspect := img.Agent(img.Cluster.Controller)
		if m.anotherVoterHears(suspect) {
			return
		}
		fence = append(fence, memberOf(suspect))
	}
	var event controller.Event
	switch self := m.selfIn(img); {
	case self != nil:
		event = controller.TakeOver{Agent: self.ID, Fence: fence}
	case m.self.Load() == nil:
		registration := m.registration
		registration.TakeOver, registration.Fence = true, fence
		event = registration
	default:
		return
	}
	// The commit is conditional on img, so of two voters that try at once only one succeeds.
	if records, result := controller.Decide(img, event, time.Now()); result.FirstErr() == nil {
		_, _ = m.commit(img, records)
	}
}

// anotherVoterHears keeps two voters that have lost only each other from deposing one another in turns.
func (m *Member) anotherVoterHears(suspect *metadata.Agent) bool {
	return slices.ContainsFunc(m.store.Voters(), func(v store.Voter) bool {
		if v.StoreID == m.registration.StoreID || v.StoreID == suspect.StoreID {
			return false
		}
		answer, err := m.probe(m.life, v.Address, vouchTimeout)
		return err == nil && answer.HearsController
	})
}
