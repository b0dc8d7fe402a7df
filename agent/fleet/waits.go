package fleet

import (
	"fmt"
	"slices"
	"time"

	"firn/internal/idle"
	"firn/metadata"
	"firn/metadata/controller"
	"firn/metadata/store"
)

const (
	// A wait is logged once two looks, waitLogDelay apart, have found it, and again every waitLogRepeat.
	waitLogDelay  = 3 * time.Second
	waitLogRepeat = time.Minute
	// maxWaitLines bounds one round of logging, since every topic may wait for the same agent.
	maxWaitLines = 20
)

// Waits lists where the cluster stands still rather than risk acknowledged writes, for whom, and what ends each wait.
func (m *Member) Waits() []controller.Wait {
	img := m.Image()
	return append(m.waitForVoters(img), controller.Waits(img)...)
}

func (m *Member) waitForVoters(img *metadata.Image) []controller.Wait {
	stalled := m.stalledAt.Load()
	if (stalled == nil || stalled.Revision != img.Revision) && m.self.Load() != nil || m.store.Parked() {
		return nil
	}
	voters := m.store.Voters()
	if m.store.VotersAnswer() {
		return []controller.Wait{{
			Kind:   controller.WaitForSlowVoters,
			Reason: fmt.Sprintf("the metadata cannot change: the voters %v are up, but do not agree in time; look for a starved CPU, a slow disk or a slow link", addresses(voters)),
		}}
	}
	wait := controller.Wait{
		Kind: controller.WaitForVoters, Command: waitCommands[controller.WaitForVoters],
		Reason: fmt.Sprintf("the metadata cannot change: waiting for a majority of the voters %v to return with the disks they had", addresses(voters)),
	}
	for _, agent := range img.Agents() {
		if agent != m.selfIn(img) && slices.ContainsFunc(voters, func(v store.Voter) bool { return v.StoreID == agent.StoreID }) {
			wait.Agents = append(wait.Agents, agent.ID)
		}
	}
	return []controller.Wait{wait}
}

func (m *Member) reportWaits() {
	var img *metadata.Image
	var imageWaits []controller.Wait
	// logged holds the reasons found at the last look, with when each was last logged.
	logged := map[string]time.Time{}
	for idle.Sleep(m.life, waitLogDelay) {
		if current := m.Image(); current != img {
			img, imageWaits = current, controller.Waits(current)
		}
		waits := append(m.waitForVoters(img), imageWaits...)
		found := map[string]time.Time{}
		for _, wait := range waits[:min(len(waits), maxWaitLines)] {
			at, persists := logged[wait.Reason]
			if persists && time.Since(at) >= waitLogRepeat {
				at = time.Now()
				m.logger.Warn(wait.Reason, "toStopWaiting", wait.Command, "waits", len(waits))
			}
			found[wait.Reason] = at
		}
		logged = found
	}
}
