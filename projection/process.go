package projection

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"
)

const (
	watchInterval = 2 * time.Millisecond
	// A worker ends its own overlong filters; stuckTimeout is for one that
	// cannot, such as a suspended one.
	stuckTimeout = 15 * time.Second
)

var (
	errWorkerLost = errors.New("the jq worker stopped unexpectedly")
	errTooSlow    = fmt.Errorf("the filter ran for more than %v and was stopped; look for an endless loop, or narrow the input with fields", maxFilterTime)
)

// A process is the parent's handle on a worker.
type process struct {
	cmd        *exec.Cmd
	jobs       *gob.Encoder
	answers    *gob.Decoder
	retirement *time.Timer
}

// startProcess starts a worker that is killed when lifetime ends.
func startProcess(lifetime context.Context) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(lifetime, self, workerFlag)
	cmd.Env = []string{"TZ=UTC", "GOMAXPROCS=2", "GOGC=400"} // nothing of the gateway's
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &process{cmd: cmd, jobs: gob.NewEncoder(stdin), answers: gob.NewDecoder(stdout)}, nil
}

// do runs one job. After an error the worker is gone.
func (p *process) do(ctx context.Context, j job) (answer, error) {
	var a answer
	exchanged := make(chan error, 1)
	go func() {
		err := p.jobs.Encode(j)
		if err == nil {
			err = p.answers.Decode(&a)
		}
		exchanged <- err
	}()
	if err := p.watch(ctx, j.Memory, exchanged); err != nil {
		p.stop()
		return answer{}, err
	}
	return a, nil
}

// watch waits for the exchange while holding the worker to its allowance. The
// worker cannot do that itself: its runtime may be stopped for a collection
// while one huge copy fills the memory.
func (p *process) watch(ctx context.Context, allowance int64, exchanged <-chan error) error {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for started := time.Now(); ; {
		select {
		case err := <-exchanged:
			if err != nil {
				return p.causeOfDeath(allowance)
			}
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case now := <-ticker.C:
			if privateMemory(p.cmd.Process.Pid) > allowance*raceOverhead {
				return tooBig(allowance)
			}
			if now.Sub(started) > stuckTimeout {
				return errTooSlow
			}
		}
	}
}

func (p *process) causeOfDeath(allowance int64) error {
	p.stop()
	switch p.cmd.ProcessState.ExitCode() {
	case exitTooSlow:
		return errTooSlow
	case exitRuntimeFailure:
		return tooBig(allowance)
	}
	return fmt.Errorf("%w (%v)", errWorkerLost, p.cmd.ProcessState)
}

func tooBig(allowance int64) error {
	return fmt.Errorf("the filter needed more than %d MiB of memory and was stopped; build less, or narrow the input with fields", allowance>>20)
}

// stop ends the worker, if it still runs, and closes its pipes.
func (p *process) stop() {
	if p.cmd.ProcessState == nil {
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait() // ProcessState tells how it ended
	}
}
