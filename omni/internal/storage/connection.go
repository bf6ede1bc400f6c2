package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// patience is how long an operation waits for NATS.
	patience = 5 * time.Second
	// startPatience is for an embedded server that is starting and has not failed.
	startPatience = 20 * time.Second
	// outagePatience is for an outage that has already outlasted patience.
	outagePatience = 300 * time.Millisecond
	firstAttempt   = time.Second
	retryPause     = 50 * time.Millisecond
	redialPause    = 250 * time.Millisecond
)

var errClosed = fmt.Errorf("%w: it was closed", ErrUnavailable)

// connection is never reconnected, only replaced. So requests fail as soon as
// it breaks, and none waits in a buffer to be sent after its caller gave up.
type connection struct {
	nats *nats.Conn
	js   jetstream.JetStream
	ctx  context.Context // ends when it breaks
}

// link is the state of the way to NATS.
type link struct {
	conn    *connection   // nil while down
	since   time.Time     // when it went down
	fault   error         // why the last dial failed
	changed chan struct{} // closed when any of the above changes
}

func (s *Store) stayConnected() {
	for s.ctx.Err() == nil {
		conn, err := s.connect()
		s.setLink(conn, err)
		if err != nil {
			sleep(s.ctx, redialPause)
			continue
		}
		<-conn.ctx.Done()
		conn.nats.Close()
		s.setLink(nil, nil)
		sleep(s.ctx, time.Millisecond)
	}
}

func (s *Store) connect() (*connection, error) {
	ctx, broken := context.WithCancel(s.ctx)
	nc, err := s.dial(s.ctx, nats.Name("omni"), nats.NoReconnect(),
		nats.ClosedHandler(func(*nats.Conn) { broken() }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			s.log.Warn("NATS reported an error", "error", err)
		}))
	if err != nil {
		broken()
		return nil, err
	}
	js, err := jetstream.New(nc)
	return &connection{nats: nc, js: js, ctx: ctx}, err
}

func (s *Store) setLink(conn *connection, fault error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.link
	s.link = link{conn: conn, since: old.since, fault: fault, changed: make(chan struct{})}
	close(old.changed)
	switch {
	case old.conn != nil:
		s.link.since = time.Now()
	case fault != nil && old.fault == nil && s.ctx.Err() == nil:
		s.log.Warn("NATS is unreachable; calls are refused until it is back", "error", fault)
	case conn != nil && old.fault != nil:
		s.log.Info("NATS is back")
	}
}

// connection waits for one on behalf of an operation that began at the given time.
func (s *Store) connection(ctx context.Context, began time.Time) (*connection, error) {
	for {
		s.mu.Lock()
		l := s.link
		s.mu.Unlock()
		if l.conn != nil {
			return l.conn, nil
		}
		wait := max(time.Until(l.since.Add(patience)), time.Until(began.Add(outagePatience)))
		if s.embedded != nil && l.fault == nil {
			wait = time.Until(began.Add(startPatience))
		}
		select {
		case <-l.changed:
		case <-time.After(wait):
			return nil, unavailable(cmp.Or(l.fault, errors.New("NATS does not answer")))
		case <-ctx.Done():
			return nil, interrupted(ctx, l.fault)
		case <-s.ctx.Done():
			return nil, errClosed
		}
	}
}

// do runs op, and again after faults that may pass, so op must be safe to repeat.
func (s *Store) do(ctx context.Context, op func(context.Context, *connection) error) error {
	began := time.Now()
	for timeout := firstAttempt; ; {
		conn, err := s.connection(ctx, began)
		if err != nil {
			return err
		}
		attempt, cancel := context.WithTimeout(ctx, timeout)
		err = op(attempt, conn)
		cancel()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return interrupted(ctx, nil)
		case !mayPass(err) && !conn.nats.IsClosed():
			return explain(err)
		case errors.Is(err, context.DeadlineExceeded):
			timeout = 2 * firstAttempt
			s.wake()
		}
		if time.Since(began) > patience {
			return unavailable(err)
		}
		sleep(ctx, retryPause)
	}
}

// wake continues an embedded server whose silence may mean that it is suspended.
func (s *Store) wake() {
	if s.embedded != nil {
		s.embedded.Wake()
	}
}

// Error codes that nats.go has no names for.
const (
	codeAccountFull       jetstream.ErrorCode = 10002
	codeStorageFull       jetstream.ErrorCode = 10047
	codeDuplicateInFlight jetstream.ErrorCode = 10158
)

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, api.ErrorCode)
}

func mayPass(err error) bool {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.Code == http.StatusServiceUnavailable || hasCode(err, codeDuplicateInFlight, jetstream.JSErrCodeMaximumConsumersLimit, jetstream.JSErrCodeStreamNotFound)
	}
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrTimeout) ||
		errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrNoStreamResponse)
}

func explain(err error) error {
	if hasCode(err, codeAccountFull, codeStorageFull) {
		return fmt.Errorf("%w: NATS has no room; raise the account's storage limit, or lower the audit's retention: %w", ErrUnavailable, err)
	}
	return err
}

func unavailable(cause error) error {
	switch {
	case errors.Is(cause, context.DeadlineExceeded):
		// Not wrapped: callers would take it for their own deadline.
		cause = errors.New("NATS did not answer in time")
	case errors.Is(cause, nats.ErrNoResponders):
		cause = fmt.Errorf("JetStream does not answer; check that it is enabled: %w", cause)
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, cause)
}

// interrupted reports the end of ctx, along with any known reason for the wait.
func interrupted(ctx context.Context, fault error) error {
	if fault == nil {
		return ctx.Err()
	}
	return fmt.Errorf("%w (%w)", unavailable(fault), ctx.Err())
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
