package omni

import (
	"sync"
	"time"
)

// Calls past these limits are refused at once, so that nothing queues unseen.
const (
	maxCalls          = 2048
	maxCallsPerCaller = 256
)

// admission counts the calls that are running.
type admission struct {
	mu       sync.Mutex
	total    int
	byCaller map[string]int
	draining bool
}

// enter returns a failure, or the function that ends the call. The calls of a
// batch that is running come in even while the gateway drains.
func (a *admission) enter(caller string, nested bool) (leave func(), refused *failure) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.draining && !nested:
		return nil, fail(codeUnavailable, "the gateway is shutting down. The tool did not run; try again.")
	case a.byCaller[caller] >= maxCallsPerCaller:
		return nil, fail(codeRateLimited, "you have %d calls running, which is the limit. Try again when one has ended.", maxCallsPerCaller)
	case a.total >= maxCalls:
		return nil, fail(codeUnavailable, "the gateway has %d calls running, which is its limit. The tool did not run; try again shortly.", maxCalls)
	}
	if a.byCaller == nil {
		a.byCaller = map[string]int{}
	}
	a.total++
	a.byCaller[caller]++
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.total--
		if a.byCaller[caller]--; a.byCaller[caller] == 0 {
			delete(a.byCaller, caller)
		}
	}, nil
}

// drain refuses new calls, and waits up to limit for the others.
func (a *admission) drain(limit time.Duration) {
	for deadline := time.Now().Add(limit); ; time.Sleep(5 * time.Millisecond) {
		a.mu.Lock()
		a.draining = true
		running := a.total
		a.mu.Unlock()
		if running == 0 || time.Now().After(deadline) {
			return
		}
	}
}

func (a *admission) isDraining() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.draining
}
