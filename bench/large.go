//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/itchyny/gojq"
)

const largeFilter = `{note, dear: [.trips[] | select(.fare > 89) | .id][:20]}`

// largeResults compares what Omni adds to a large call with the least that a projection can cost.
func (r *rig) largeResults(ctx context.Context) error {
	table("A large result with a jq filter", "Result", "Direct", "Through Omni", "Decoding and gojq alone", "Added ÷ alone", "Peak memory")
	for _, size := range []struct{ megabytes, calls int }{{1, 100}, {10, 20}} {
		tool := fmt.Sprintf("get_%dmb", size.megabytes)
		var peak megabytes
		var alone time.Duration
		document := []byte(trips(size.megabytes * 1e6))
		timeCalls := func(through starter, call request) (median time.Duration, err error) {
			err = through.with(ctx, r.tripsServer(), func(s *subject) error {
				clients, err := s.connectAll(ctx, 1, call)
				if err != nil {
					return err
				}
				once := func(int) error { return clients[0].expect(ctx, call, lastWord) }
				// The two take turns, because a shared machine's speed drifts.
				var calls, floors []time.Duration
				for range rounds {
					call, callErr := medianTime(size.calls/rounds, once)
					floor, floorErr := medianTime(size.calls/rounds, func(int) error { return decodeAndFilter(document) })
					if err := errors.Join(callErr, floorErr); err != nil {
						return err
					}
					calls, floors = append(calls, call), append(floors, floor)
				}
				median, alone = percentile(calls, 50), percentile(floors, 50)
				// Sampling takes CPU time, so it has a run of its own.
				peak, err = s.peakMemory(func() error { _, err := medianTime(size.calls/4, once); return err })
				return err
			})
			return median, err
		}
		direct, err := timeCalls(r.direct(), plainCall(tool))
		if err != nil {
			return err
		}
		through, err := timeCalls(r.omni("Omni", "", false), invoke("trips", tool, object{"id": "r-1"}, object{"jq": largeFilter}))
		if err != nil {
			return err
		}
		row(fmt.Sprint(size.megabytes, " MB"), direct, through, alone, fmt.Sprintf("%.1f×", float64(through-direct)/float64(alone)), peak)
	}
	return nil
}

func decodeAndFilter(document []byte) error {
	query, err := gojq.Parse(largeFilter)
	if err != nil {
		return err
	}
	var value any
	if err := json.Unmarshal(document, &value); err != nil {
		return err
	}
	result, _ := query.Run(value).Next()
	err, _ = result.(error)
	return err
}
