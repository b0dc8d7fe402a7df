// Package kafkaerr pairs a Kafka error code with a message that names the cause.
package kafkaerr

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Error is a failure as a client will see it. Its fields are exported so that it can cross a peer link.
type Error struct {
	Code    int16  `json:"code"`
	Message string `json:"message"`
}

// New returns an error of the given kind with a formatted message.
func New(kind *kerr.Error, format string, args ...any) error {
	return &Error{Code: kind.Code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// Unwrap lets errors.Is match the kerr value of the code.
func (e *Error) Unwrap() error { return kerr.ErrorForCode(e.Code) }

// From gives any error a code. It returns nil for nil.
func From(err error) *Error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	if kind, ok := errors.AsType[*kerr.Error](err); ok {
		return &Error{Code: kind.Code, Message: kind.Description}
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return &Error{Code: kerr.RequestTimedOut.Code, Message: err.Error()}
	}
	return &Error{Code: kerr.UnknownServerError.Code, Message: err.Error()}
}

// Code is the value of a response's error code field: 0 for nil.
func Code(err error) int16 {
	if e := From(err); e != nil {
		return e.Code
	}
	return 0
}

// Message is the value of a response's error message field: nil for nil.
func Message(err error) *string {
	if e := From(err); e != nil {
		return &e.Message
	}
	return nil
}
