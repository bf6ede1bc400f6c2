// Package wire runs one MCP client session on the go-sdk while keeping the
// server's bytes intact.
//
// The SDK negotiates, frames requests, cancels and resumes. Its types round
// numbers and drop what they do not know, so a tap under its transports takes
// each result aside and hands the SDK an empty one.
package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// The protocol versions on either side of the change of era.
const (
	FirstModern = "2026-07-28"
	LastLegacy  = "2025-11-25"
)

// Config holds a session's settings. Every function must be set.
type Config struct {
	Client       *mcp.Implementation
	Capabilities *mcp.ClientCapabilities
	// Protocol is the version to propose. Empty probes for the newest.
	Protocol string
	// ProbeTimeout is how long a server may leave the probe unanswered before
	// it is taken for a legacy one. Zero means no limit.
	ProbeTimeout    time.Duration
	MaxMessageBytes int

	// Answer serves the questions that no exchange does.
	Answer Answerer
	// OnListChanged reports that the tool list may have changed.
	OnListChanged func()
	// OnNoise receives output that is not MCP.
	OnNoise func([]byte)
}

var (
	// ErrProbeUnanswered marks a failed handshake that may have been hasty: the
	// server could be a modern one that was slow to start.
	ErrProbeUnanswered = errors.New("the server did not answer server/discover in time")
	// ErrProbeFatal marks a connection that ended at the probe, as it does with
	// legacy servers that accept nothing before their handshake.
	ErrProbeFatal = errors.New("the server hung up on server/discover")
)

// A Session is an open connection to a server.
type Session struct {
	cfg Config
	tap *tap
	sdk *mcp.ClientSession

	probeErr error
	// probeRefusal outranks the handshake's error, which a modern server always gives.
	probeRefusal  error
	subscribed    atomic.Bool
	subscriptions chan struct{} // closed once the first attempt to subscribe has an outcome
	attempted     func()
	closing       context.Context
	close         context.CancelFunc
	done          chan struct{}
}

// rawMethod is the custom method under which an exchange enters the SDK, which
// takes foreign parameter types in no other way. It never reaches the wire.
const rawMethod = "omni/exchange"

func connect(ctx context.Context, cfg Config, t *tap, transport mcp.Transport) (*Session, error) {
	s := &Session{cfg: cfg, tap: t, subscriptions: make(chan struct{}), done: make(chan struct{})}
	s.attempted = sync.OnceFunc(func() { close(s.subscriptions) })
	s.closing, s.close = context.WithCancel(context.Background())

	client := mcp.NewClient(cfg.Client, &mcp.ClientOptions{
		Capabilities:           cfg.Capabilities,
		MultiRoundTrip:         &mcp.MultiRoundTripOptions{Disabled: true},
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { cfg.OnListChanged() },
	})
	client.AddSendingMiddleware(s.sending)
	client.AddReceivingMiddleware(s.receiving)
	err := mcp.AddSendingCustomMethod[*Params, *mcp.ResultBase](client, rawMethod)
	if err == nil {
		s.sdk, err = client.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: cfg.Protocol})
	}
	if err != nil {
		s.close()
		return nil, &HandshakeError{plain(cmp.Or(s.probeRefusal, err)), s.probeErr}
	}
	go func() {
		_ = s.sdk.Wait() // each call reports its own failure
		close(s.done)
	}()
	s.awaitSubscription(ctx)
	return s, nil
}

// A HandshakeError is a failure to open a session.
type HandshakeError struct {
	Err error
	// Probe is [ErrProbeUnanswered], [ErrProbeFatal] or nil.
	Probe error
}

func (e *HandshakeError) Error() string { return e.Err.Error() }
func (e *HandshakeError) Unwrap() error { return e.Err }

// Info returns what the server said of itself.
func (s *Session) Info() *mcp.InitializeResult { return s.sdk.InitializeResult() }

// Modern reports the session's era.
func (s *Session) Modern() bool { return s.Info().ProtocolVersion >= FirstModern }

// Announces reports whether the server tells us when its tools change.
func (s *Session) Announces() bool {
	return s.declaresChanges() && (!s.Modern() || s.subscribed.Load())
}

func (s *Session) declaresChanges() bool {
	caps := s.Info().Capabilities
	return caps != nil && caps.Tools != nil && caps.Tools.ListChanged
}

// Done is closed when the session has ended.
func (s *Session) Done() <-chan struct{} { return s.done }

// Close fails the open exchanges and ends the session.
func (s *Session) Close() {
	s.close()
	s.tap.close()
	_ = s.sdk.Close() // only the farewell can fail
	<-s.done
}

// Do sends a request and waits for its result. It takes over x.Params.Meta.
func (s *Session) Do(ctx context.Context, x *Exchange) (*Result, error) {
	ctx, x.cancel = context.WithCancelCause(context.WithValue(ctx, exchangeKey{}, x))
	defer x.cancel(nil)
	if !s.tap.begin(x) {
		return nil, ErrLost
	}
	if x.OnProgress != nil {
		if x.Params.Meta == nil {
			x.Params.Meta = mcp.Meta{}
		}
		x.Params.Meta["progressToken"] = x.serial // callers' own tokens would collide
	}

	_, failure := mcp.CallCustomMethod[*Params, *mcp.ResultBase](ctx, s.sdk, rawMethod, &x.Params)
	result, err := s.tap.end(x)
	switch {
	case result != nil || err != nil:
		return result, err
	case errors.Is(context.Cause(ctx), ErrLost):
		return nil, ErrLost
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case failure == nil:
		return nil, errors.New("the server's answer could not be read")
	}
	return nil, plain(failure)
}

// plain strips the SDK's wrapping from an error. That wrapping quotes the URL
// and the session id, and either may be a secret.
func plain(err error) error {
	if u, ok := errors.AsType[*url.Error](err); ok {
		if op, ok := errors.AsType[*net.OpError](u); ok && op.Op == "dial" {
			return fmt.Errorf("%w: %w", ErrUnreachable, op)
		}
		if r, ok := errors.AsType[rejected](u); ok {
			return r.error
		}
		return u.Err
	}
	if errors.Is(err, mcp.ErrConnectionClosed) || errors.Is(err, mcp.ErrSessionMissing) {
		return ErrLost
	}
	return err
}
