//go:build !linux

package durable

func (f osFile) SyncData() error { return f.Sync() }
