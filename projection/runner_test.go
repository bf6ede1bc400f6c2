package projection

import (
	"context"
	"encoding/gob"
	"io"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const endless = "def f: f; f"

// greedy filters each want far more memory than a machine has.
var greedy = []string{
	"[range(1e9)]",
	`"x" | until(false; . + .)`,
	`"x" * 2e9`,
	`"x" * 1e6 | [limit(1e3; repeat(.))] | join("")`,
	"[] | .[5e8] = 1",
	"def f: 1 + f; f",
	"reduce range(60) as $i (1; [., .])",
	`"x" * 1e6 | [limit(1e4; repeat(.))] | add`,
	`"x" * 1e6 | repeat(.)`,
}

func idleWorkers(r *Runner) []*process {
	r.mu.Lock()
	defer r.mu.Unlock()
	return append([]*process(nil), r.idle...)
}

func requireWorks(t *testing.T, r *Runner) {
	t.Helper()
	out, err := apply(t, r, `{"a":1}`, nil, ".a")
	require.NoError(t, err)
	require.Equal(t, "1", out.Text)
}

func TestBadFiltersEndWhileOthersGoOn(t *testing.T) {
	r := newTestRunner(t)
	var bad sync.WaitGroup
	for _, filter := range append([]string{endless, "last(repeat(1))"}, greedy...) {
		bad.Go(func() {
			_, err := apply(t, r, "null", nil, filter)
			if assert.Error(t, err, filter) {
				assert.Regexp(t, "was stopped|printed more than", err.Error(), filter)
			}
		})
	}
	for range 20 {
		requireWorks(t, r)
	}
	bad.Wait()
	requireWorks(t, r)
}

func TestGarbageIsNotCountedAgainstAFilter(t *testing.T) {
	out, err := apply(t, newTestRunner(t), "null", nil, `[range(100) | "x" * 1e6 | utf8bytelength] | add`)
	require.NoError(t, err)
	assert.Equal(t, "100000000", out.Text)
}

func TestLargeInput(t *testing.T) {
	r, input := newTestRunner(t), records(maxInlineBytes+1)
	out, err := apply(t, r, input, []string{"items.id", "nope"}, "")
	require.NoError(t, err)
	assert.Contains(t, out.Text, `{"items":[{"id":0},{"id":1},`)
	assert.Equal(t, []string{"nope"}, out.Unmatched)
}

func TestCancellingStopsTheFilter(t *testing.T) {
	r := newTestRunner(t)
	p, err := Compile(nil, endless)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = r.Apply(ctx, p, []byte("null"))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Empty(t, idleWorkers(r))
	requireWorks(t, r)
}

func TestWorkerIsReusedAndReplaced(t *testing.T) {
	r := newTestRunner(t)
	requireWorks(t, r)
	first := idleWorkers(r)
	_, err := apply(t, r, "1", nil, ".a")
	require.Error(t, err)
	require.Len(t, first, 1)
	require.Same(t, first[0], idleWorkers(r)[0])

	require.NoError(t, first[0].cmd.Process.Kill())
	requireWorks(t, r)
	assert.NotSame(t, first[0], idleWorkers(r)[0])
}

func TestIdleWorkerRetires(t *testing.T) {
	r := newTestRunner(t)
	r.idleTimeout = time.Millisecond
	requireWorks(t, r)
	require.Eventually(t, func() bool { return len(idleWorkers(r)) == 0 }, 30*time.Second, time.Millisecond)
	requireWorks(t, r)
}

func TestCloseLeavesNoWorker(t *testing.T) {
	r := NewRunner()
	requireWorks(t, r)
	worker := idleWorkers(r)[0]
	r.Close()
	assert.NotNil(t, worker.cmd.ProcessState)
	_, err := apply(t, r, "1", nil, ".")
	require.ErrorIs(t, err, errClosed)
}

// All that a killed parent does is close the worker's pipes.
func TestWorkerEndsWithItsParent(t *testing.T) {
	for _, filter := range []string{".", endless} {
		cmd := exec.CommandContext(t.Context(), os.Args[0], workerFlag)
		cmd.Stdout = io.Discard
		stdin, err := cmd.StdinPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		require.NoError(t, gob.NewEncoder(stdin).Encode(job{Filter: filter, Input: []byte("1"), Memory: smallestJob}))
		require.NoError(t, stdin.Close())
		require.NoError(t, cmd.Wait())
	}
}
