package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"

	"github.com/xdg-go/scram"

	"firn/metadata"
)

// MinIterations is the least work that Kafka allows a credential, and its default.
const MinIterations = 4096

var hashes = map[metadata.Mechanism]scram.HashGeneratorFcn{metadata.ScramSHA256: scram.SHA256, metadata.ScramSHA512: scram.SHA512}

func mac(hash scram.HashGeneratorFcn, key []byte, text string) []byte {
	h := hmac.New(hash, key)
	h.Write([]byte(text))
	return h.Sum(nil)
}

func digest(hash scram.HashGeneratorFcn, data []byte) []byte {
	h := hash()
	h.Write(data)
	return h.Sum(nil)
}

// CredentialOf turns the salted password that AlterUserScramCredentials carries into what is stored.
// It returns nil for an unknown mechanism.
func CredentialOf(mechanism metadata.Mechanism, salt, saltedPassword []byte, iterations int32) *metadata.Credential {
	hash := hashes[mechanism]
	if hash == nil {
		return nil
	}
	return &metadata.Credential{
		Salt: salt, Iterations: iterations,
		StoredKey: digest(hash, mac(hash, saltedPassword, "Client Key")), ServerKey: mac(hash, saltedPassword, "Server Key"),
	}
}

// derive takes the password as it is, without SASLprep, as Kafka does.
func derive(mechanism metadata.Mechanism, password string, salt []byte, iterations int32) metadata.Credential {
	client, _ := hashes[mechanism].NewClientUnprepped("", password, "")
	stored, _ := client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: string(salt), Iters: int(iterations)})
	return metadata.Credential{Salt: salt, Iterations: iterations, StoredKey: stored.StoredKey, ServerKey: stored.ServerKey}
}

func newUser(name, password string) *metadata.User {
	user := &metadata.User{Name: name, Credentials: map[metadata.Mechanism]metadata.Credential{}}
	for mechanism := range hashes {
		user.Credentials[mechanism] = derive(mechanism, password, []byte(rand.Text()), MinIterations)
	}
	return user
}

// credential makes one up for an unknown user, which no password fits, so that a login does not tell who exists.
func (p *Policy) credential(image *metadata.Image, name string, mechanism metadata.Mechanism) (c metadata.Credential, exists bool) {
	user := image.User(name)
	if p.FixesPasswordOf(name) {
		user = p.admin
	}
	if user != nil {
		if c, exists = user.Credentials[mechanism]; exists {
			return c, true
		}
	}
	salt := mac(sha256.New, append([]byte(p.decoyKey), byte(mechanism)), name)
	return metadata.Credential{Salt: salt[:24], Iterations: MinIterations, StoredKey: mac(hashes[mechanism], []byte(rand.Text()), "")}, false
}
