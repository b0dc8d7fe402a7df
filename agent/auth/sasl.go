package auth

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/xdg-go/scram"

	"firn/metadata"
)

var (
	errWrongPassword = errors.New("invalid username or password")
	errOtherUser     = errors.New("the authorization id differs from the username")
)

// Login is one SASL exchange.
type Login interface {
	// Step answers a client's token. It returns the user once that is proven; an error ends the exchange.
	Step(token []byte) (reply []byte, user string, err error)
}

// NewLogin returns nil unless the mechanism is enabled. The users are those of the Image.
func (p *Policy) NewLogin(ctx context.Context, mechanism string, image *metadata.Image) Login {
	if !slices.Contains(p.mechanisms, mechanism) {
		return nil
	}
	switch mechanism {
	case "SCRAM-SHA-256":
		return p.newScramLogin(metadata.ScramSHA256, image)
	case "SCRAM-SHA-512":
		return p.newScramLogin(metadata.ScramSHA512, image)
	default:
		return &plainLogin{ctx, p, image}
	}
}

type plainLogin struct {
	ctx    context.Context
	policy *Policy
	image  *metadata.Image
}

func (l *plainLogin) Step(token []byte) ([]byte, string, error) {
	fields := strings.Split(string(token), "\x00")
	if len(fields) != 3 || fields[1] == "" || fields[2] == "" {
		return nil, "", errors.New("a PLAIN token needs a username and a password")
	}
	actAs, user, password := fields[0], fields[1], fields[2]
	if actAs != "" && actAs != user {
		return nil, "", errOtherUser
	}
	if ok, err := l.policy.CheckPassword(l.ctx, l.image, user, password); !ok {
		return nil, "", cmp.Or(err, errWrongPassword)
	}
	return nil, user, nil
}

type scramLogin struct {
	hash         scram.HashGeneratorFcn
	conversation *scram.ServerConversation
	credential   metadata.Credential
	exists       bool
	// The first message of each side.
	clientFirst, serverFirst string
}

func (p *Policy) newScramLogin(mechanism metadata.Mechanism, image *metadata.Image) *scramLogin {
	l := &scramLogin{hash: hashes[mechanism]}
	server, _ := l.hash.NewServer(func(user string) (scram.StoredCredentials, error) {
		l.credential, l.exists = p.credential(image, user, mechanism)
		return scram.StoredCredentials{
			KeyFactors: scram.KeyFactors{Salt: string(l.credential.Salt), Iters: int(l.credential.Iterations)},
			StoredKey:  l.credential.StoredKey, ServerKey: l.credential.ServerKey,
		}, nil
	})
	l.conversation = server.NewConversation()
	return l
}

func (l *scramLogin) Step(token []byte) ([]byte, string, error) {
	if l.conversation.Done() {
		return nil, "", errors.New("the exchange is over")
	}
	reply, err := l.conversation.Step(string(token))
	user := l.conversation.Username()
	if l.serverFirst == "" {
		if actAs := l.conversation.AuthzID(); err != nil {
			return nil, "", errors.New("malformed first SCRAM message")
		} else if actAs != "" && actAs != user {
			return nil, "", errOtherUser
		}
		l.clientFirst, l.serverFirst = string(token), reply
		return []byte(reply), "", nil
	}
	proven := l.conversation.Valid()
	if !proven {
		reply, proven = l.finishWithDoubledNonce(string(token))
	}
	if !proven || !l.exists {
		return nil, "", errWrongPassword
	}
	return []byte(reply), user, nil
}

// finishWithDoubledNonce serves librdkafka before 2.6.1, which repeats its own nonce before the combined one.
func (l *scramLogin) finishWithDoubledNonce(final string) (reply string, proven bool) {
	first := strings.Split(l.clientFirst, ",") // the library has checked that it has these four fields
	binding := first[0] + "," + first[1] + ","
	combined, _, _ := strings.Cut(strings.TrimPrefix(l.serverFirst, "r="), ",")
	signed := "c=" + base64.StdEncoding.EncodeToString([]byte(binding)) + "," + first[3] + combined
	encodedProof, ok := strings.CutPrefix(final, signed+",p=")
	key, err := base64.StdEncoding.DecodeString(encodedProof)
	if !ok || err != nil || len(key) != len(l.credential.StoredKey) {
		return "", false
	}
	transcript := l.clientFirst[len(binding):] + "," + l.serverFirst + "," + signed
	subtle.XORBytes(key, key, mac(l.hash, l.credential.StoredKey, transcript))
	reply = "v=" + base64.StdEncoding.EncodeToString(mac(l.hash, l.credential.ServerKey, transcript))
	return reply, hmac.Equal(digest(l.hash, key), l.credential.StoredKey)
}
