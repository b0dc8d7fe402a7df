package metadata

import "slices"

// maxDeparted bounds Cluster.Departed.
const maxDeparted = 256

// Departed is an agent that has been forgotten, as clients may still remember it.
//
// A client keeps one connection per id for as long as it is in use. If it dials an id at its old address and
// finds another agent there, it sends that agent the id's requests for ever. So an id never passes to another address.
type Departed struct {
	ID int32 `json:"id"`
	// At is the agent's first listener.
	At Listener `json:"at"`
}

func firstListener(listeners []Listener) Listener {
	if len(listeners) == 0 {
		return Listener{}
	}
	return Listener{Host: listeners[0].Host, Port: listeners[0].Port}
}

// NoteDeparted keeps the ids of agents that are being forgotten for their addresses.
func (c *Cluster) NoteDeparted(agents []*Agent) {
	departed := slices.Clone(c.Departed)
	for _, agent := range agents {
		departed = slices.DeleteFunc(departed, func(d Departed) bool { return d.ID == agent.ID })
		departed = append(departed, Departed{ID: agent.ID, At: firstListener(agent.Listeners)})
	}
	c.Departed = departed[max(0, len(departed)-maxDeparted):]
}

// FreeAgentID is the lowest id that no agent has, and that clients do not know at another address.
func (i *Image) FreeAgentID(listeners []Listener) int32 {
	id, at := int32(1), firstListener(listeners)
	keptForAnother := func(d Departed) bool { return d.ID == id && d.At != at }
	for i.Agent(id) != nil || slices.ContainsFunc(i.Cluster.Departed, keptForAnother) {
		id++
	}
	return id
}
