package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"firn/metadata"
)

// FailedLoginDelay slows down the guessing of passwords.
const FailedLoginDelay = 100 * time.Millisecond

// passwords keeps checks, which take milliseconds and which strangers can ask for, from starving the agent.
type passwords struct {
	hashing *semaphore.Weighted
	// proven holds, by user, a keyed digest of the last right password and of the credentials that it fitted.
	proven sync.Map
	key    []byte
}

func newPasswords() *passwords {
	return &passwords{hashing: semaphore.NewWeighted(int64(max(runtime.GOMAXPROCS(0)/4, 1))), key: []byte(rand.Text())}
}

func (p *passwords) recalls(user string, proof []byte) bool {
	known, ok := p.proven.Load(user)
	return ok && hmac.Equal(known.([]byte), proof)
}

// CheckPassword reports whether the password fits one of the user's SCRAM credentials. It fails if ctx ends before its turn.
func (p *Policy) CheckPassword(ctx context.Context, image *metadata.Image, user, password string) (ok bool, err error) {
	mechanisms := []metadata.Mechanism{metadata.ScramSHA256, metadata.ScramSHA512}
	proof := mac(sha256.New, p.passwords.key, password)
	for _, mechanism := range mechanisms {
		if c, exists := p.credential(image, user, mechanism); exists {
			proof = mac(sha256.New, proof, string(c.StoredKey))
		}
	}
	if p.passwords.recalls(user, proof) {
		return true, nil
	}
	if err := p.passwords.hashing.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer p.passwords.hashing.Release(1)
	if p.passwords.recalls(user, proof) {
		return true, nil
	}
	for _, mechanism := range mechanisms {
		c, exists := p.credential(image, user, mechanism)
		fits := hmac.Equal(derive(mechanism, password, c.Salt, c.Iterations).StoredKey, c.StoredKey)
		ok = ok || exists && fits
	}
	if ok {
		p.passwords.proven.Store(user, proof)
	}
	return ok, nil
}

// HasUser reports whether a user could log in with a password.
func (p *Policy) HasUser(image *metadata.Image, user string) bool {
	return p.FixesPasswordOf(user) || image.User(user) != nil
}
