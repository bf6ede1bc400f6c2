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
	byCaller map[string]*callerLoad
	draining bool
}

// A callerLoad is the running calls of one caller.
type callerLoad struct {
	caller  string
	running int
	turns   turnstile
}

// enter admits a call, which must then leave. The calls of a batch that is
// running come in even while the gateway drains.
func (a *admission) enter(caller string, nested bool) (*callerLoad, *failure) {
	a.mu.Lock()
	defer a.mu.Unlock()
	load := a.byCaller[caller]
	if load == nil {
		load = &callerLoad{caller: caller, turns: newTurnstile()}
	}
	switch {
	case a.draining && !nested:
		return nil, fail(codeUnavailable, "the gateway is shutting down. The tool did not run; try again.")
	case load.running >= maxCallsPerCaller:
		return nil, fail(codeRateLimited, "you have %d calls running, which is the limit. Try again when one has ended.", maxCallsPerCaller)
	case a.total >= maxCalls:
		return nil, fail(codeUnavailable, "the gateway has %d calls running, which is its limit. The tool did not run; try again shortly.", maxCalls)
	}
	if a.byCaller == nil {
		a.byCaller = map[string]*callerLoad{}
	}
	a.total++
	load.running++
	a.byCaller[caller] = load
	return load, nil
}

func (a *admission) leave(load *callerLoad) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.total--
	if load.running--; load.running == 0 {
		delete(a.byCaller, load.caller)
	}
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
