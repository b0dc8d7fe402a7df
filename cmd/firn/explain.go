package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/wire/kafkaerr"
)

// refusal pairs the code of a Kafka answer with its message. It is nil if the code is.
func refusal(code error, message string) error {
	if code == nil || message == "" {
		return code
	}
	return &kafkaerr.Error{Code: kafkaerr.Code(code), Message: message}
}

func refusalOf(code int16, message *string) error {
	return refusal(kerr.ErrorForCode(code), *cmp.Or(message, new("")))
}

func noSuchTopic(name string) error {
	return fmt.Errorf("there is no topic %q that you may see; `firn topic list` shows those there are, and `firn topic create` makes one", name)
}

// aboutTopic names the topic in an error that does not.
func aboutTopic(name string, err error) error {
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return noSuchTopic(name)
	}
	if err != nil {
		return fmt.Errorf("topic %q: %w", name, err)
	}
	return nil
}

func isRefused(err error) bool { return errors.Is(err, syscall.ECONNREFUSED) }

func isA[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// explain adds the next step to an error from the cluster.
func (c *connection) explain(err error) error {
	grant := "an administrator can allow it with `firn acl add " + cmp.Or(c.user, "USER")
	var next string
	switch {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		next = grant + " --topic TOPIC --operation OPERATION`"
	case errors.Is(err, kerr.GroupAuthorizationFailed):
		next = grant + " --group GROUP --operation OPERATION`"
	case errors.Is(err, kerr.ClusterAuthorizationFailed):
		next = grant + " --cluster --operation OPERATION`"
	case errors.Is(err, kerr.TopicAlreadyExists):
		next = "change it with `firn topic alter`, or pass --if-not-exists"
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, kerr.RequestTimedOut):
		return fmt.Errorf("the time ran out (%w)\nsee `firn cluster status`, or raise --timeout", err)
	case errors.Is(err, kerr.LeaderNotAvailable), errors.Is(err, kerr.EligibleLeadersNotAvailable), errors.Is(err, kerr.CoordinatorNotAvailable):
		next = "`firn cluster status` says what the cluster waits for"
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted")
	default:
		return err
	}
	return fmt.Errorf("%w\n%s", err, next)
}

// explainUnreachable adds the next step to a failure of the first connection.
func (c *connection) explainUnreachable(err error) error {
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || isA[tls.RecordHeaderError](err)
	next := "check that --bootstrap (FIRN_BOOTSTRAP) is an agent's Kafka port"
	switch {
	case isRefused(err):
		next = "start a cluster with `firn dev`, or name yours with --bootstrap or FIRN_BOOTSTRAP"
	case errors.Is(err, kerr.SaslAuthenticationFailed), errors.Is(err, kerr.UnsupportedSaslMechanism):
		next = "check --user, --mechanism and FIRN_PASSWORD; an administrator can set a password with `firn user password`"
	case errors.Is(err, kerr.IllegalSaslState):
		next = "this listener takes no login: unset FIRN_PASSWORD and FIRN_ADMIN_PASSWORD"
	case isA[x509.UnknownAuthorityError](err):
		next = "pass --tls-ca with the file that `firn cluster ca` prints"
	case isA[x509.HostnameError](err):
		next = "use an address that the agent advertises"
	case hungUp && c.user == "":
		next = "if the cluster asks for a login, set FIRN_USER, FIRN_PASSWORD and FIRN_TLS_CA; otherwise " + next
	case hungUp && c.tls:
		next = "a login implies TLS: pass --tls=false if the listener has none, or unset FIRN_PASSWORD and FIRN_ADMIN_PASSWORD if it takes no login"
	case hungUp:
		next = "the listener may want TLS: leave out --tls=false"
	}
	return fmt.Errorf("cannot connect to %s: %w\n%s", clean(c.bootstrap), err, next)
}
