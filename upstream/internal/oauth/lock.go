package oauth

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const (
	// lease is how long a process may hold a record before it is taken for
	// suspended and passed over.
	lease = 20 * time.Second
	// stampDelay is how long a new holder has to replace an old stamp.
	stampDelay   = time.Second
	pollInterval = 25 * time.Millisecond
)

var (
	// errUnchanged, from an update's function, leaves the record as it is.
	errUnchanged = errors.New("unchanged")
	errChanged   = errors.New("the record changed")
	errStalled   = errors.New("the lock's holder is stalled")
)

// update replaces a record with what change makes of it; nil deletes it. Of all
// the processes that want to change one revision of a record, one runs change
// at a time, and the others start again from its result.
//
// The system frees a killed process's lock, but a suspended one keeps it. So
// locks belong to a revision, and each revision has a series of them: when a
// holder outstays its lease, the waiters move on to the next in the series.
// Once the record changes, the stalled lock concerns nobody, and its holder's
// late result is dropped.
func (s store) update(ctx context.Context, key string, change func(*record) (*record, error)) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	for {
		current, err := s.read(key)
		if err != nil && !errors.Is(err, errDamaged) {
			return err
		}
		switch err := s.updateRevision(ctx, key, current, change); {
		case errors.Is(err, errUnchanged):
			return nil
		case !errors.Is(err, errChanged):
			return err
		}
	}
}

func (s store) updateRevision(ctx context.Context, key string, current *record, change func(*record) (*record, error)) error {
	revision := current.revision
	changed := func() bool {
		latest, _ := s.read(key)
		return latest.revision != revision
	}
	series := filepath.Join(s.dir, key+"."+revision)
	locks, err := s.acquire(ctx, series, changed)
	defer func() { release(locks, changed()) }()
	if err != nil {
		return err
	}
	next, err := change(current)
	if changed() {
		return errChanged
	}
	if err != nil {
		return err
	}
	if err := s.write(key, next); err != nil {
		return fmt.Errorf("saving the login: %w", err)
	}
	return nil
}

// acquire returns the locks of the series that it tried. Without an error, it
// holds the last.
func (s store) acquire(ctx context.Context, series string, changed func() bool) ([]*flock.Flock, error) {
	var locks []*flock.Flock
	for {
		lock := flock.New(fmt.Sprintf("%s.%d.lock", series, len(locks)))
		locks = append(locks, lock)
		if err := s.await(ctx, lock, changed); !errors.Is(err, errStalled) {
			return locks, err
		}
	}
}

func (s store) await(ctx context.Context, lock *flock.Flock, changed func() bool) error {
	var holder tenure
	for holder.age(lock.Path()) < s.lease {
		held, err := lock.TryLock()
		switch {
		case changed():
			return errChanged
		case err != nil:
			return err
		case held:
			now := time.Now()
			return os.Chtimes(lock.Path(), now, now)
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return fmt.Errorf("waiting for another process to renew the login: %w", ctx.Err())
		}
	}
	return errStalled
}

// tenure measures how long a lock has been held. Each holder stamps the file,
// so even a process that waits only briefly can tell a stalled one.
type tenure struct{ stamp, noticed time.Time }

func (t *tenure) age(path string) time.Duration {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	if !info.ModTime().Equal(t.stamp) {
		t.stamp, t.noticed = info.ModTime(), time.Now()
	}
	watched := time.Since(t.noticed)
	if watched < stampDelay {
		return 0
	}
	return max(watched, time.Since(t.stamp))
}

// release deletes lock files only when their revision has passed. Any sooner,
// two processes could each lock a different file of one name.
func release(locks []*flock.Flock, passed bool) {
	for _, lock := range locks {
		lock.Close()
		if passed {
			os.Remove(lock.Path())
		}
	}
}
