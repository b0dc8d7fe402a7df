package metadata

import "iter"

// GroupConfig holds the keys that were set on a consumer group. It lives apart from the group, which need not exist.
type GroupConfig struct {
	Group   string            `json:"group"`
	Configs map[string]string `json:"configs"`
}

// Record stores the configs, or deletes the record when none is left.
func (g *GroupConfig) Record() Record {
	key := digestKey(groupKind, g.Group)
	if len(g.Configs) == 0 {
		return Record{Key: key}
	}
	return encode(key, g)
}

// ConfigsOfGroup returns nil for a group that has none.
func (i *Image) ConfigsOfGroup(id string) map[string]string {
	if g := i.groups.get(digestKey(groupKind, id)); g != nil {
		return g.Configs
	}
	return nil
}

// GroupConfigs yields the configs of every group that has some.
func (i *Image) GroupConfigs() iter.Seq[*GroupConfig] { return i.groups.values() }
