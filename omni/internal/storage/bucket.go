package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"
)

// BucketSpec describes a bucket. An existing one takes on its TTL and MaxBytes.
type BucketSpec struct {
	// Name consists of lower-case letters and hyphens.
	Name string
	// Version is that of the values' format. A bucket that has been used with a
	// later one is refused.
	Version int
	// TTL is how long a value lasts after it was written. Zero is for ever.
	TTL time.Duration
	// MaxBytes is a quota; the oldest values make room. Zero is none.
	MaxBytes int64
}

// Bucket maps keys to values of any size, for all processes that share the
// store. A read sees every write that returned before it began.
type Bucket struct{ stream *Stream }

// Bucket returns a bucket, which is created on first use.
func (s *Store) Bucket(spec BucketSpec) *Bucket {
	stream := s.newStream(StreamSpec{
		// A namespace may hold underscores, so a name must not.
		Name:      "state-" + strings.ReplaceAll(spec.Name, "_", "-"),
		Version:   spec.Version,
		Retention: Retention{MaxAge: spec.TTL, MaxBytes: spec.MaxBytes},
	})
	stream.config.MaxMsgsPerSubject = 1
	stream.followsSpec = true
	return &Bucket{stream}
}

// Get returns a value and its revision, or fs.ErrNotExist.
func (b *Bucket) Get(ctx context.Context, key string) (value []byte, revision uint64, err error) {
	for tried := uint64(0); ; {
		e, err := b.entry(ctx, key)
		if err != nil {
			return nil, 0, err
		}
		if !e.live() || e.Seq == tried {
			return nil, 0, fs.ErrNotExist
		}
		value, err := b.value(ctx, e)
		if !errors.Is(err, fs.ErrNotExist) {
			return value, e.Seq, err
		}
		tried = e.Seq // it was replaced while we read its parts, or they are gone
	}
}

// Put sets a value.
func (b *Bucket) Put(ctx context.Context, key string, value []byte) error {
	return b.write(ctx, key, value, false, func(entry) bool { return true })
}

// Swap sets a value if the key is still at the given revision, or missing for
// revision 0. Otherwise it returns fs.ErrExist.
func (b *Bucket) Swap(ctx context.Context, key string, value []byte, revision uint64) error {
	return b.write(ctx, key, value, false, func(old entry) bool {
		if revision == 0 {
			return !old.live()
		}
		return old.Seq == revision
	})
}

// Delete removes a key, if it exists.
func (b *Bucket) Delete(ctx context.Context, key string) error {
	if err := b.write(ctx, key, nil, true, entry.live); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Keys lists the keys in order.
func (b *Bucket) Keys(ctx context.Context) ([]string, error) {
	live := map[string]bool{}
	for m, err := range b.stream.Read(ctx, Query{Subjects: []string{entrySubjects}, HeadersOnly: true}) {
		if err != nil {
			return nil, err
		}
		if e := (entry{m}); e.live() {
			live[e.key()] = true
		} else {
			delete(live, e.key())
		}
	}
	return slices.Sorted(maps.Keys(live)), nil
}

// Watch calls fn for every key, and returns. It then goes on calling fn in the
// background, one change at a time, until ctx ends. A nil value means that the
// key was deleted; expiry is not reported. After an error, nothing goes on.
func (b *Bucket) Watch(ctx context.Context, fn func(key string, value []byte)) error {
	next, err := b.report(ctx, Query{From: 1}, fn)
	if err != nil {
		return fmt.Errorf("watching %s: %w", b.stream.Name(), err)
	}
	store := b.stream.store
	ctx, cancel := context.WithCancel(ctx)
	release := context.AfterFunc(store.ctx, cancel)
	go func() {
		defer cancel()
		defer release()
		for ctx.Err() == nil {
			if next, err = b.report(ctx, Query{From: next, Follow: true}, fn); ctx.Err() == nil && store.ctx.Err() == nil {
				store.log.Warn("cannot follow shared state; trying again", "stream", b.stream.Name(), "error", err)
				sleep(ctx, time.Second)
			}
		}
	}()
	return nil
}

// report passes entries to fn, and returns the sequence at which to go on.
func (b *Bucket) report(ctx context.Context, q Query, fn func(string, []byte)) (next uint64, err error) {
	next, q.Subjects = q.From, []string{entrySubjects}
	for m, err := range b.stream.Read(ctx, q) {
		if err != nil {
			return next, err
		}
		e := entry{m}
		switch value, err := b.value(ctx, e); {
		case err == nil:
			fn(e.key(), value)
		case !errors.Is(err, fs.ErrNotExist): // a replaced value's successor follows
			return next, err
		}
		next = m.Seq + 1
	}
	return next, nil
}
