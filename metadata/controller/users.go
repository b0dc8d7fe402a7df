package controller

import (
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/metadata"
	"firn/wire/kafkaerr"
)

// Kafka's bounds on the iterations of a SCRAM credential.
const (
	minIterations = 4096
	maxIterations = 16384
)

func (e AlterUsers) decide(d *decision) {
	room := maxEntries - size(d.img.Users())
	mentions := occurrences(e.Changes, func(c UserChange) string { return c.Name })
	for _, change := range e.Changes {
		if mentions[change.Name] > 1 {
			d.answer(kafkaerr.New(kerr.DuplicateResource, "A user's credentials cannot be altered twice in one request."))
		} else {
			d.answer(d.alterUser(change, &room))
		}
	}
}

func (d *decision) alterUser(change UserChange, room *int) error {
	user := metadata.User{Name: change.Name, Credentials: map[metadata.Mechanism]metadata.Credential{}}
	if old := d.img.User(change.Name); old != nil {
		maps.Copy(user.Credentials, old.Credentials)
	}
	_, exists := user.Credentials[change.Mechanism]
	switch credential := change.Credential; {
	case change.Name == "":
		return kafkaerr.New(kerr.UnacceptableCredential, "The user name must not be empty.")
	case change.Mechanism != metadata.ScramSHA256 && change.Mechanism != metadata.ScramSHA512:
		return kafkaerr.New(kerr.UnsupportedSaslMechanism, "Unknown SCRAM mechanism.")
	case credential == nil && !exists:
		return kafkaerr.New(kerr.ResourceNotFound, "The user has no such credential to delete.")
	case credential == nil:
		delete(user.Credentials, change.Mechanism)
	case credential.Iterations < minIterations || credential.Iterations > maxIterations:
		return kafkaerr.New(kerr.UnacceptableCredential, "Iterations must be between %d and %d.", minIterations, maxIterations)
	case max(len(change.Name), len(credential.Salt)) > maxNameBytes:
		return tooLong("A user name or salt")
	default:
		if len(user.Credentials) == 0 {
			if err := takeRoom(room, "users"); err != nil {
				return err
			}
		}
		user.Credentials[change.Mechanism] = *credential
	}
	d.records = append(d.records, user.Record())
	return nil
}
