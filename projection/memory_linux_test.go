//go:build !race

package projection

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// residentPeak reads the kernel's high-water mark, which is 0 once pid has exited.
func residentPeak(pid int) (bytes int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(line, &bytes)
	return bytes << 10
}

func TestGreedyFilterStaysNearItsAllowance(t *testing.T) {
	for _, filter := range greedy {
		worker, err := startProcess(t.Context())
		require.NoError(t, err)
		peak := make(chan int)
		go func() {
			highest := 0
			for now := residentPeak(worker.cmd.Process.Pid); now > 0; now = residentPeak(worker.cmd.Process.Pid) {
				highest = now
				time.Sleep(time.Millisecond)
			}
			peak <- highest
		}()
		a, err := worker.do(t.Context(), job{Filter: filter, Input: []byte("null"), Memory: smallestJob})
		if err == nil {
			worker.stop()
			require.NotEmpty(t, a.Error, filter)
		}
		highest := <-peak
		t.Logf("%3d MiB: %s", highest>>20, filter)
		assert.Less(t, highest, 3*smallestJob, filter)
	}
}
