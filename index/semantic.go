package index

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"
)

const (
	embedBatch = 32
	retryPause = 30 * time.Second
	pollPause  = 20 * time.Millisecond
)

// semantic gives documents their vectors in the background.
type semantic struct {
	model   Model
	current func() *snapshot
	log     *slog.Logger
	changed chan struct{}
	stop    context.CancelFunc
	stopped chan struct{}

	mu    sync.Mutex
	state semanticState
}

type semanticState struct {
	embedder embedder // nil until the model has loaded
	// err is why the last attempt failed, at the time failed.
	err    error
	failed time.Time
	// complete is the last snapshot that was dealt with, and behind is since when
	// there has been a later one.
	complete *snapshot
	behind   time.Time
}

func newSemantic(model Model, current func() *snapshot, log *slog.Logger) *semantic {
	ctx, stop := context.WithCancel(context.Background())
	s := &semantic{model: model, current: current, log: log, changed: make(chan struct{}, 1), stop: stop, stopped: make(chan struct{})}
	go s.run(ctx)
	return s
}

func (s *semantic) read() semanticState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

func (s *semantic) update(change func(*semanticState)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.state)
}

func (s *semantic) wake() {
	s.update(func(state *semanticState) {
		if state.behind.IsZero() {
			state.behind = time.Now()
		}
	})
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

func (s *semantic) close() {
	s.stop()
	<-s.stopped
	if e := s.read().embedder; e != nil {
		e.close()
	}
}

func (s *semantic) run(ctx context.Context) {
	defer close(s.stopped)
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
		}
		snapshot := s.current()
		err := s.build(ctx, snapshot)
		if old := s.read().err; err != nil && old == nil && !errors.Is(err, errNoModel) && ctx.Err() == nil {
			s.log.Warn("search matches words only, because its model failed", "error", err)
		}
		s.update(func(state *semanticState) {
			if state.err, state.failed, state.complete = err, time.Now(), snapshot; snapshot == s.current() {
				state.behind = time.Time{}
			}
		})
	}
}

func (s *semantic) build(ctx context.Context, snapshot *snapshot) (err error) {
	e := s.read().embedder
	if e == nil {
		if e, err = s.model.open(); err != nil {
			return err
		}
		s.update(func(state *semanticState) { state.embedder, state.err = e, nil })
	}
	var keys []textKey
	pending := map[textKey][]*document{}
	for _, d := range snapshot.documents {
		if d != nil && d.vector.Load() == nil {
			key := keyOf(d.prose())
			if pending[key] = append(pending[key], d); len(pending[key]) == 1 {
				keys = append(keys, key)
			}
		}
	}
	if keys == nil {
		return nil
	}
	give := func(key textKey, vector []float32) {
		for _, d := range pending[key] {
			d.vector.Store(&vector)
		}
		delete(pending, key)
	}
	cache := newVectorCache(s.model.CacheDir, e.identity())
	cache.read(func(key textKey) bool { return pending[key] != nil }, give)
	for batch := range slices.Chunk(slices.DeleteFunc(keys, func(key textKey) bool { return pending[key] == nil }), embedBatch) {
		texts := make([]string, len(batch))
		for i, key := range batch {
			texts[i] = pending[key][0].prose()
		}
		vectors, err := e.embed(ctx, texts)
		if err != nil {
			return err
		}
		for i, key := range batch {
			give(key, vectors[i])
		}
		if err := cache.add(batch, vectors); err != nil {
			s.log.Debug("vectors were not cached", "error", err)
		}
	}
	return nil
}

func (s *semantic) wait(ctx context.Context, progress func(done, total int)) error {
	for {
		state, snapshot := s.read(), s.current()
		if progress != nil && state.embedder != nil {
			progress(snapshot.vectors(), snapshot.live)
		}
		switch {
		case state.complete != snapshot && snapshot.live > 0:
		case errors.Is(state.err, errNoModel):
			return nil
		default:
			return state.err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * pollPause):
		}
	}
}

// vectors counts the documents that have one.
func (s *snapshot) vectors() (n int) {
	for _, d := range s.documents {
		if d != nil && d.vector.Load() != nil {
			n++
		}
	}
	return n
}
