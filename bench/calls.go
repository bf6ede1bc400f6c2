//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// rounds is how often each load is run. The round with the median rate counts.
const rounds = 5

type loadResult struct {
	rate          float64
	cpu, p50, p99 time.Duration
	memory        megabytes
}

func (r *rig) tripsServer() object {
	entry := r.backend.entry("trips")
	entry["max_in_flight"] = 1024
	return object{"trips": entry}
}

// calls measures small results under load, and Omni under ten times the load too.
func (r *rig) calls(ctx context.Context) error {
	table("A 1 KB result", "Through", "Callers", "Calls/s", "CPU per call", "p50", "p99", "Memory")
	type run struct {
		starter
		callers int
	}
	modern := r.omni("Omni, "+modernVersion+" client", "", true)
	runs := []run{{r.direct(), 32}, {r.reverseProxy(), 32}, {r.omni("Omni", "", false), 32}, {modern, 32}, {r.omni("Omni", "", false), 320}}
	for _, p := range r.others {
		runs = append(runs, run{r.peer(p), 32})
	}
	// The subjects take turns, because a shared machine's speed drifts.
	results := make([][]loadResult, len(runs))
	for turn := range rounds * len(runs) {
		i := turn % len(runs)
		run := runs[i]
		err := run.with(ctx, r.tripsServer(), func(s *subject) error {
			small := s.call("get_1kb")
			clients, err := s.connectAll(ctx, run.callers, small)
			if err != nil {
				return err
			}
			if _, err := load(ctx, clients, small, r.duration/5); err != nil {
				return err
			}
			before, start := s.usage(), time.Now()
			times, err := load(ctx, clients, small, r.duration)
			if err != nil {
				return err
			}
			rate, after := float64(len(times))/time.Since(start).Seconds(), s.usage()
			results[i] = append(results[i], loadResult{rate, (after.cpu - before.cpu) / time.Duration(len(times)), percentile(times, 50), percentile(times, 99), after.pss})
			return nil
		})
		if err != nil {
			return err
		}
	}
	for i, run := range runs {
		slices.SortFunc(results[i], func(a, b loadResult) int { return cmp.Compare(a.rate, b.rate) })
		median := results[i][rounds/2]
		row(run.name, run.callers, fmt.Sprintf("%.0f", median.rate), median.cpu, median.p50, median.p99, median.memory)
	}
	return nil
}

// connectAll returns n clients, once the subject answers a first call.
func (s *subject) connectAll(ctx context.Context, n int, first request) ([]*client, error) {
	clients := make([]*client, n)
	for i := range clients {
		var err error
		if clients[i], err = s.as(i).connect(ctx); err != nil {
			return nil, err
		}
	}
	return clients, until(ctx, time.Minute, func() error { return clients[0].expect(ctx, first, lastWord) })
}

// load has each client repeat a call, and returns how long each call took. Any failure ends it.
func load(ctx context.Context, clients []*client, call request, length time.Duration) ([]time.Duration, error) {
	group, ctx := errgroup.WithContext(ctx)
	times := make([][]time.Duration, len(clients))
	end := time.Now().Add(length)
	for i, c := range clients {
		group.Go(func() error {
			for start := time.Now(); start.Before(end); start = time.Now() {
				if err := c.expect(ctx, call, lastWord); err != nil {
					return err
				}
				times[i] = append(times[i], time.Since(start))
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.Concat(times...), err
}
