package upstream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"
)

const (
	// maxLinks bounds the connections of a server whose callers each get one.
	maxLinks = 256
	// spareTime is how long a connection that only fetched a list stays open.
	spareTime = time.Minute

	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// A server restarts at once after this many crashes in a row, and no more.
	freeRestarts = 3
)

// A link is one connection to a server, from its start to its end. One
// goroutine, supervise, opens and closes it.
type link struct {
	key string
	who atomic.Pointer[Identity] // the latest user, whose token is the freshest
	// stop asks supervise to close the connection.
	stop    context.CancelFunc
	started chan struct{} // closed once conn or err is set
	closed  chan struct{} // closed once the process is gone, with exit set
	exit    error

	// The server's mutex guards the rest.
	conn     conn
	err      error
	users    int
	called   bool
	spare    bool
	lastUsed time.Time
	idle     *time.Timer
}

// A fault keeps callers from waiting on a server that has just failed.
type fault struct {
	err     error
	count   int
	retryAt time.Time
}

func (s *Server) linkKey(who Identity) string {
	switch {
	case s.spec.PerCaller:
		return who.Caller + "\x00" + who.Session
	case s.spec.Auth.perCaller():
		return who.Caller
	}
	return ""
}

// acquire returns who's open connection, which stays open until release.
func (s *Server) acquire(ctx context.Context, who Identity, isCall bool) (*link, error) {
	l, err := s.join(who, isCall)
	if err != nil {
		return nil, err
	}
	select {
	case <-l.started:
		err = l.err
	case <-ctx.Done():
		err = fmt.Errorf("it is still starting: %w", ctx.Err())
	}
	if err != nil {
		s.release(l, false, err)
		return nil, err
	}
	return l, nil
}

func (s *Server) join(who Identity, isCall bool) (*link, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := s.linkKey(who)
	l := s.links[key]
	if l == nil {
		var err error
		if l, err = s.newLink(key, who); err != nil {
			return nil, err
		}
	}
	if who.Token != "" {
		l.who.Store(&who)
	}
	l.users++
	if l.called = l.called || isCall; l.called {
		s.dropSpare(l)
	}
	return l, nil
}

func (s *Server) newLink(key string, who Identity) (*link, error) {
	if f := s.faults[key]; time.Now().Before(f.retryAt) {
		return nil, f.err
	}
	if len(s.links) >= maxLinks && !s.evictIdle() {
		return nil, fmt.Errorf("%w: all of its %d connections are in use", errBusy, maxLinks)
	}
	ctx, stop := context.WithCancel(s.pool.ctx)
	l := &link{key: key, stop: stop, started: make(chan struct{}), closed: make(chan struct{})}
	l.who.Store(&who)
	if !s.pool.background(func() { s.supervise(ctx, l) }) {
		return nil, errClosed
	}
	s.links[key] = l
	return l, nil
}

func (s *Server) evictIdle() bool {
	var oldest *link
	for _, l := range s.links {
		if l.users == 0 && (oldest == nil || l.lastUsed.Before(oldest.lastUsed)) {
			oldest = l
		}
	}
	if oldest != nil {
		s.unlink(oldest)
	}
	return oldest != nil
}

func (s *Server) supervise(ctx context.Context, l *link) {
	defer close(l.closed)
	c, err := s.start(ctx, l)
	s.mu.Lock()
	l.conn, l.err = c, s.masked(err)
	if err == nil {
		s.status.State, s.status.Error = "", ""
	} else {
		if ctx.Err() == nil {
			s.noteFault(l, l.err, 0)
		}
		s.unlink(l)
	}
	s.mu.Unlock()
	close(l.started)
	if err != nil {
		return
	}

	began := time.Now()
	select {
	case <-ctx.Done():
	case <-c.ended():
	}
	s.mu.Lock()
	s.unlink(l)
	s.mu.Unlock()
	l.exit = c.close()

	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(began) > maxBackoff {
		delete(s.faults, l.key)
	}
	if l.exit != nil && s.pool.ctx.Err() == nil {
		s.noteFault(l, l.exit, freeRestarts)
	} else {
		s.keepRunning(firstBackoff)
	}
}

// noteFault records why the server is down, and delays its next start once more
// than free faults have come in a row.
func (s *Server) noteFault(l *link, err error, free int) {
	f := fault{err: err, count: s.faults[l.key].count + 1}
	var delay time.Duration
	if f.count > free && !errors.Is(err, errLoginRequired) {
		delay = min(firstBackoff<<min(f.count-free-1, 10), maxBackoff)
	}
	f.retryAt = time.Now().Add(delay)
	if len(s.faults) >= maxLinks {
		maps.DeleteFunc(s.faults, func(_ string, f fault) bool { return time.Now().After(f.retryAt) })
	}
	s.faults[l.key] = f
	if f.count == 1 {
		s.log.Info("server is down", "error", err)
	}
	s.status.State, s.status.Error = Down, err.Error()
	if errors.Is(err, errLoginRequired) {
		s.status.State, delay = NeedsLogin, maxBackoff
	}
	s.keepRunning(max(delay, firstBackoff))
}

// keepRunning starts a server that is meant to stay up, after a delay.
func (s *Server) keepRunning(delay time.Duration) {
	if !s.staysUp("") {
		return
	}
	s.pool.background(func() {
		select {
		case <-s.pool.ctx.Done():
		case <-time.After(delay):
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.links[""] == nil && !s.retired {
				_, _ = s.newLink("", Identity{}) // whatever refuses it has planned another try
			}
		}
	})
}

func (s *Server) staysUp(key string) bool {
	return s.spec.KeepRunning && !s.retired && key == s.linkKey(Identity{}) && !s.spec.PerCaller && !s.spec.Auth.perCaller()
}

// abandon drops a connection that was found dead, and adds the cause to err.
func (s *Server) abandon(l *link, err error) error {
	s.mu.Lock()
	s.unlink(l)
	s.mu.Unlock()
	if <-l.closed; l.exit != nil {
		return fmt.Errorf("%w: %w", err, l.exit)
	}
	return err
}

func (s *Server) release(l *link, isCall bool, outcome error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case outcome == nil && isCall:
		delete(s.faults, l.key)
		fallthrough
	case outcome == nil:
		s.status.State, s.status.Error = "", ""
	case errors.Is(outcome, errLoginRequired):
		s.status.State, s.status.Error = NeedsLogin, outcome.Error()
	}
	l.lastUsed = time.Now()
	if l.users--; l.users > 0 || s.links[l.key] != l || s.staysUp(l.key) {
		return
	}
	if !l.called && !l.spare {
		l.spare = s.pool.spares.tryAcquire()
	}
	switch {
	case s.retired, !l.called && !l.spare && l.conn != nil:
		s.unlink(l)
	case l.idle == nil:
		l.idle = time.AfterFunc(s.idleTime(l), func() { s.closeIfIdle(l) })
	}
}

func (s *Server) idleTime(l *link) time.Duration {
	if l.called {
		return s.spec.IdleTimeout
	}
	return min(s.spec.IdleTimeout, spareTime)
}

func (s *Server) closeIfIdle(l *link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	left := s.idleTime(l) - time.Since(l.lastUsed)
	switch {
	case s.links[l.key] != l:
	case l.users > 0 || l.conn == nil || l.conn.waiting():
		l.idle.Reset(s.idleTime(l))
	case left > 0:
		l.idle.Reset(left)
	default:
		s.unlink(l)
	}
}

// unlink closes a connection, so that the next user gets a new one.
func (s *Server) unlink(l *link) {
	l.stop()
	s.dropSpare(l)
	if l.idle != nil {
		l.idle.Stop()
	}
	if s.links[l.key] == l {
		delete(s.links, l.key)
		s.endings.Add(1)
	}
}

func (s *Server) dropSpare(l *link) {
	if l.spare {
		l.spare = false
		s.pool.spares.release()
	}
}

// retire closes each connection as soon as nobody uses it.
func (s *Server) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired = true
	for _, l := range s.links {
		if l.users == 0 {
			s.unlink(l)
		}
	}
}
