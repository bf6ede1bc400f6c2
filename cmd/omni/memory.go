package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// tuneMemory trades a little memory for CPU while there is work, and gives it
// back when there is none. GOGC, if it is set, wins.
func tuneMemory(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	const headroom, busyBytes = 64 << 20, 2 << 20
	var allocated, released uint64
	for ctx.Err() == nil {
		live, total := heapUse()
		debug.SetGCPercent(max(100, int(100*headroom/max(live, 8<<20))))
		if total-allocated < busyBytes && total-released > 4*busyBytes {
			debug.FreeOSMemory()
			debug.FreeOSMemory() // pools give up their contents only to a second collection
			released = total
		}
		allocated = total
		time.Sleep(time.Second)
	}
}

func heapUse() (live, allocated uint64) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64(), samples[1].Value.Uint64()
}
