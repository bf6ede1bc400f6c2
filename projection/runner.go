package projection

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// Every running filter reserves an allowance from totalMemory, which
	// therefore also bounds the number of workers.
	totalMemory  = 6 * smallestJob
	smallestJob  = 48 << 20
	largestJob   = totalMemory - smallestJob
	bytesPerByte = 24 // room for decoded JSON and a filter's copies of it

	maxWait     = 5 * time.Second
	idleTimeout = 10 * time.Second

	// Fields alone take time and memory in proportion to the input, so they
	// need no worker below this size.
	maxInlineBytes = 2 << 20
)

var (
	errBusy   = fmt.Errorf("other filters kept every jq worker busy for %v; try again, or use fields", maxWait)
	errClosed = errors.New("the gateway is shutting down")
)

// A Runner applies projections. gojq cannot bound its own memory, so filters run
// in worker processes: copies of this program, which must call [RunWorker].
// Workers start on demand, and exit when idle or when their parent does.
type Runner struct {
	memory      *semaphore.Weighted
	idleTimeout time.Duration
	closing     context.Context
	close       context.CancelFunc

	mu   sync.Mutex
	idle []*process // most recently used last, so that the surplus retires
}

// NewRunner returns a Runner that has no workers yet.
func NewRunner() *Runner {
	r := &Runner{memory: semaphore.NewWeighted(totalMemory), idleTimeout: idleTimeout}
	r.closing, r.close = context.WithCancel(context.Background())
	return r
}

// Apply projects input, which is one JSON value. Its errors are written for
// whoever wrote the filter.
func (r *Runner) Apply(ctx context.Context, p *Projection, input []byte) (Output, error) {
	if p.code == nil && len(input) <= maxInlineBytes {
		return p.Run(ctx, input)
	}
	j := job{Fields: p.fields, Filter: p.filter, Input: input, Memory: allowance(len(input))}
	if err := r.reserve(ctx, j.Memory); err != nil {
		return Output{}, err
	}
	defer r.memory.Release(j.Memory)

	a, err := r.dispatch(ctx, j)
	if err != nil {
		return Output{}, err
	}
	if a.Error != "" {
		return Output{}, errors.New(a.Error)
	}
	return a.Output, nil
}

// allowance is in whole MiB, so that jobs of like size need no change of limit.
func allowance(inputBytes int) int64 {
	return min(smallestJob+int64(inputBytes)*bytesPerByte>>20<<20, largestJob)
}

func (r *Runner) reserve(ctx context.Context, memory int64) error {
	if r.memory.TryAcquire(memory) {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, maxWait, errBusy)
	defer cancel()
	if r.memory.Acquire(ctx, memory) != nil {
		return context.Cause(ctx)
	}
	return nil
}

// dispatch runs j on an idle worker, or else on a new one.
func (r *Runner) dispatch(ctx context.Context, j job) (answer, error) {
	for {
		if r.closing.Err() != nil {
			return answer{}, errClosed
		}
		worker, warm, err := r.take()
		if err != nil {
			return answer{}, fmt.Errorf("starting a jq worker: %w", err)
		}
		a, err := worker.do(ctx, j)
		if err == nil {
			r.park(worker)
		}
		// Something may have killed a worker while it was idle.
		if !warm || !errors.Is(err, errWorkerLost) {
			return a, err
		}
	}
}

func (r *Runner) take() (worker *process, warm bool, err error) {
	r.mu.Lock()
	if last := len(r.idle) - 1; last >= 0 {
		worker, r.idle = r.idle[last], r.idle[:last]
		worker.retirement.Stop()
	}
	r.mu.Unlock()
	if worker != nil {
		return worker, true, nil
	}
	worker, err = startProcess(r.closing)
	return worker, false, err
}

func (r *Runner) park(worker *process) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.idle = append(r.idle, worker)
	worker.retirement = time.AfterFunc(r.idleTimeout, func() { r.retire(worker) })
}

// retire stops worker unless a job has taken it.
func (r *Runner) retire(worker *process) {
	r.mu.Lock()
	i := slices.Index(r.idle, worker)
	if i >= 0 {
		r.idle = slices.Delete(r.idle, i, i+1)
	}
	r.mu.Unlock()
	if i >= 0 {
		worker.stop()
	}
}

// Close stops every worker. Filters that are running fail.
func (r *Runner) Close() {
	r.close()
	// Holding all the memory means that no job is left to park a worker.
	if r.memory.Acquire(context.Background(), totalMemory) == nil {
		defer r.memory.Release(totalMemory)
	}
	r.mu.Lock()
	idle := r.idle
	r.idle = nil
	r.mu.Unlock()
	for _, worker := range idle {
		worker.retirement.Stop()
		worker.stop()
	}
}
