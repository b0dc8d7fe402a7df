//go:build !linux

package hot

func (f osFile) SyncData() error { return f.Sync() }
