package upstream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"omnimcp/upstream/internal/wire"
)

const stderrLines = 10

// A Server is one upstream. It is safe for concurrent use.
type Server struct {
	pool    *Pool
	spec    Spec
	digest  string
	log     *slog.Logger
	secrets *strings.Replacer

	inFlight semaphore
	// probeHurts is set once the era probe has hung or ended the server.
	probeHurts atomic.Bool

	// A list is dated by these counts of change notices and ended connections.
	notices, endings atomic.Int64
	following        atomic.Bool
	fetches          singleflight.Group
	saving           sync.Mutex

	mu          sync.Mutex
	links       map[string]*link
	faults      map[string]fault // by link key
	status      Status
	retired     bool
	listRetryAt time.Time
}

func newServer(p *Pool, spec Spec) *Server {
	s := &Server{
		pool: p, spec: spec, digest: spec.Digest(), secrets: spec.secretMasker(),
		log:      p.opts.Logger.With("server", spec.Name),
		inFlight: make(semaphore, spec.MaxInFlight),
		links:    map[string]*link{}, faults: map[string]fault{},
	}
	s.keepRunning(0)
	return s
}

// Timeout bounds one round of a call to a server that is running.
func (s *Server) Timeout() time.Duration { return s.spec.Timeout }

// Call runs one round of a call, and starts the server if need be. It never
// repeats a request that may have arrived.
func (s *Server) Call(ctx context.Context, req Request) (*Result, error) {
	if !s.inFlight.tryAcquire() {
		return nil, notSent(fmt.Errorf("%w: %d calls are running, which is its max_in_flight", errBusy, s.spec.MaxInFlight))
	}
	defer s.inFlight.release()
	var result *Result
	err := s.use(ctx, req.Who, true, func(c conn) (err error) {
		ctx, cancel := context.WithTimeout(ctx, s.spec.Timeout)
		defer cancel()
		result, err = c.call(ctx, req)
		if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("no answer within %s: %w", s.spec.Timeout, err)
		}
		return err
	})
	return result, err
}

// use runs op on who's connection. If that turns out to have been dead, such as
// an expired HTTP session, op gets a second one.
func (s *Server) use(ctx context.Context, who Identity, isCall bool, op func(conn) error) error {
	for retried := false; ; retried = true {
		l, err := s.acquire(ctx, who, isCall)
		if err != nil {
			return notSent(err)
		}
		err = op(l.conn)
		lost := errors.Is(err, wire.ErrLost) || errors.Is(err, wire.ErrUnreachable)
		if lost {
			err = s.abandon(l, err)
		}
		s.release(l, isCall, err)
		if !lost || !errors.Is(err, ErrNotSent) || retried {
			return s.masked(err)
		}
	}
}

// Status describes the server now.
func (s *Server) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.status
	status.State, status.Stderr = s.state(), slices.Clone(status.Stderr)
	return status
}

// State is the cheap part of [Server.Status].
func (s *Server) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state()
}

func (s *Server) state() State {
	state := Idle
	for _, l := range s.links {
		if l.conn != nil {
			state = Running
			break
		}
		state = Starting
	}
	if s.status.State == NeedsLogin || s.status.State == Down && state != Running {
		return s.status.State
	}
	return state
}

func (s *Server) noteStderr(line string) {
	line = s.secrets.Replace(line)
	s.log.Debug("stderr", "line", line)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.status.Stderr) == stderrLines {
		s.status.Stderr = slices.Delete(s.status.Stderr, 0, 1)
	}
	s.status.Stderr = append(s.status.Stderr, line)
}

// masked hides the server's credentials, which it may echo in an error.
func (s *Server) masked(err error) error {
	if err == nil {
		return nil
	}
	if remote, ok := errors.AsType[*RemoteError](err); ok && remote.Data != nil {
		remote.Data = []byte(s.secrets.Replace(string(remote.Data)))
	}
	if text := s.secrets.Replace(err.Error()); text != err.Error() {
		return reworded{text, err}
	}
	return err
}
