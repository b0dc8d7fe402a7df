package controller

import (
	"slices"

	"firn/metadata"
)

const fullVoters = 3

// votingAgents returns the agents that hold the given stores and match.
func (d *decision) votingAgents(voters []string, match func(*metadata.Agent) bool) []int32 {
	return agentIDs(d.img, func(a *metadata.Agent) bool { return slices.Contains(voters, a.StoreID) && match(a) })
}

// topUpVoters adds staying agents, from other racks where it can, until there are three voters.
func (d *decision) topUpVoters(chosen []int32) []int32 {
	for len(chosen) < fullVoters {
		spares := without(agentIDs(d.img, (*metadata.Agent).Staying), chosen...)
		if len(spares) == 0 {
			break
		}
		chosen = with(chosen, slices.MinFunc(spares, func(a, b int32) int {
			return rackMates(d.img, a, chosen) - rackMates(d.img, b, chosen)
		}))
	}
	return chosen
}

// repairVoters grows one voter to three, and replaces a voter whose store is gone or has been absent too long.
// A released voter is replaced at once: its disk may be thrown away, and one more failure would then end the quorum for good.
// It returns nil if nothing needs to change, or if three live agents cannot be found.
func (d *decision) repairVoters(e Tick) []int32 {
	present := d.votingAgents(e.Voters, func(a *metadata.Agent) bool { return !a.Released && !d.absentFor(a, e.ReplaceAfter) })
	if len(e.Voters) == 0 || len(present) == fullVoters {
		return nil
	}
	if next := d.topUpVoters(d.votingAgents(e.Voters, (*metadata.Agent).Staying)); len(next) == fullVoters {
		return next
	}
	return nil
}

// votersWithout returns nil if the voters keep a quorum without the leaver, and otherwise voters that would.
func (d *decision) votersWithout(leaver *metadata.Agent, voters []string) []int32 {
	remaining := without(d.votingAgents(voters, (*metadata.Agent).Live), leaver.ID)
	if !slices.Contains(voters, leaver.StoreID) || len(remaining) > len(voters)/2 {
		return nil
	}
	next := d.topUpVoters(d.votingAgents(voters, (*metadata.Agent).Staying))
	if len(next) == fullVoters-1 {
		// Two of three keep the metadata on two disks, where a single voter would keep it on one.
		return with(next, leaver.ID)
	}
	return next
}
