package hot

import (
	"os"
	"sync"
)

// A handle is a file that is open while somebody uses it and for a short while after.
type handle struct {
	pool    *pool
	path    string
	release func() // made once, so that handing out a span allocates nothing

	mu      sync.Mutex
	file    File
	users   int
	touched bool
	retired bool
}

// A pool bounds the open files of a whole agent. Only files in use at one moment can exceed the bound.
type pool struct {
	fs      FS
	maxOpen int

	mu   sync.Mutex // taken after a handle's; the other way round only by TryLock
	open map[*handle]struct{}
}

func (p *pool) handle(path string) *handle {
	h := &handle{pool: p, path: path}
	h.release = h.done
	return h
}

// acquire returns the open file, which stays open and keeps its bytes until release, even if it is deleted.
func (h *handle) acquire() (File, error) { return h.acquireWith(0) }

func (h *handle) acquireWith(flag int) (File, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.file == nil {
		if h.retired {
			return nil, ErrClosed
		}
		file, err := h.pool.fs.Open(h.path, os.O_RDWR|flag)
		if err != nil {
			return nil, err
		}
		h.file = file
		h.pool.admit(h)
	}
	h.users++
	h.touched = true
	return h.file, nil
}

func (h *handle) done() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.users--
	h.closeIfRetired()
}

// retire closes the file for good once its last user is done.
func (h *handle) retire() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.retired = true
	h.closeIfRetired()
}

func (h *handle) closeIfRetired() {
	if !h.retired || h.users > 0 || h.file == nil {
		return
	}
	h.pool.mu.Lock()
	delete(h.pool.open, h)
	h.pool.mu.Unlock()
	h.close()
}

// close drops the result: a write error shows again at the next sync.
func (h *handle) close() {
	_ = h.file.Close()
	h.file = nil
}

func (p *pool) admit(h *handle) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for other := range p.open {
		if len(p.open) < p.maxOpen {
			break
		}
		p.tryClose(other, true)
	}
	p.open[h] = struct{}{}
}

// closeIdle closes the files that nobody has used since the last call.
func (p *pool) closeIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for h := range p.open {
		p.tryClose(h, false)
	}
}

func (p *pool) tryClose(h *handle, evenIfTouched bool) {
	if !h.mu.TryLock() {
		return
	}
	defer h.mu.Unlock()
	if h.users == 0 && (evenIfTouched || !h.touched) {
		h.close()
		delete(p.open, h)
	}
	h.touched = false
}

func (p *pool) count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.open)
}
