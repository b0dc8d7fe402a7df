package api

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/auth"
	"firn/wire"
)

func (c *call) saslHandshake(req *kmsg.SASLHandshakeRequest) kmsg.Response {
	resp := kmsg.NewPtrSASLHandshakeResponse()
	if !c.listener.Protocol.UsesSASL() || c.loggedIn() && req.Version == 0 {
		resp.ErrorCode = kerr.IllegalSaslState.Code
		return resp
	}
	resp.SupportedMechanisms = c.Policy.Mechanisms()
	login := c.Policy.NewLogin(c.ctx, req.Mechanism, c.image)
	if login == nil || c.loggedIn() && req.Mechanism != c.sasl.mechanism {
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		c.failLogin(errors.New("its mechanism is not among sasl.enabled.mechanisms, or is not the one it logged in with"))
		return resp
	}
	c.sasl.mechanism, c.sasl.login, c.sasl.bare = req.Mechanism, login, req.Version == 0
	return resp
}

func (c *call) saslAuthenticate(req *kmsg.SASLAuthenticateRequest) kmsg.Response {
	resp := kmsg.NewPtrSASLAuthenticateResponse()
	if c.sasl.login == nil {
		resp.ErrorCode, resp.ErrorMessage = kerr.IllegalSaslState.Code, new("SaslAuthenticate must follow a SaslHandshake.")
		return resp
	}
	var err error
	if resp.SASLAuthBytes, err = c.stepLogin(req.SASLAuthBytes); err != nil {
		resp.ErrorCode, resp.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("Authentication failed: "+err.Error())
	} else if c.sasl.login == nil {
		resp.SessionLifetimeMillis = c.image.Settings().ConnectionsMaxReauthMs
	}
	return resp
}

// bareToken serves a login after a handshake of version 0, where a failure has no answer.
func (c *call) bareToken() {
	reply, err := c.stepLogin(c.req.Body)
	if err != nil {
		c.req.NoReply()
		return
	}
	c.req.StageParts(wire.Part{Bytes: reply})
	c.conn.Flush()
}

func (c *call) stepLogin(token []byte) ([]byte, error) {
	reply, user, err := c.sasl.login.Step(token)
	if err == nil && user != "" && c.loggedIn() && user != c.identity.User() {
		err = errors.New("a connection cannot change its user")
	}
	if err != nil {
		c.failLogin(err)
		return nil, err
	}
	if user == "" {
		return reply, nil
	}
	if !c.loggedIn() {
		c.become(user)
	}
	c.sasl = saslState{mechanism: c.sasl.mechanism}
	if lifetime := milliseconds(c.image.Settings().ConnectionsMaxReauthMs); lifetime > 0 {
		c.sasl.expires = time.Now().Add(lifetime)
	}
	return reply, nil
}

func (c *call) failLogin(cause error) {
	c.refusals.WithLabelValues("login").Inc()
	c.logRefusal("a login failed", "cause", cause)
	time.Sleep(auth.FailedLoginDelay)
	c.conn.Finish()
}
