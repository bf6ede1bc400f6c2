package upstream

import (
	"encoding/json"
	"errors"
	"fmt"

	"omnimcp/upstream/internal/wire"
)

var (
	// ErrNotSent accompanies another error when the server surely did not run
	// the call, so that repeating it is safe. After any other error the tool
	// may have run.
	ErrNotSent = errors.New("request not sent")
	// errBusy means that a limit on concurrent calls or connections was reached.
	errBusy = errors.New("server is busy")
	// ErrTooLarge means that the server's answer was over a size limit.
	ErrTooLarge = wire.ErrTooLarge
	// errLoginRequired means that the server wants a credential that we lack.
	errLoginRequired = errors.New("login required")
)

// A RemoteError is a JSON-RPC error with which the server answered.
type RemoteError struct {
	Code    int64
	Message string
	Data    json.RawMessage
}

func (e *RemoteError) Error() string { return fmt.Sprintf("%s (JSON-RPC error %d)", e.Message, e.Code) }

// notSent makes err match [ErrNotSent] and leaves its text alone.
func notSent(err error) error { return marked{err, ErrNotSent} }

// marked is an error that also matches a sentinel.
type marked struct {
	error
	sentinel error
}

func (m marked) Unwrap() []error { return []error{m.error, m.sentinel} }

// reworded is an error with another text.
type reworded struct {
	text  string
	cause error
}

func (r reworded) Error() string { return r.text }
func (r reworded) Unwrap() error { return r.cause }
