package audit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	maxGroups      = 100_000
	maxEmptyShown  = 20
	bucketsPerFold = 32 // of a doubling, so a percentile is within about 1%
)

var groupings = map[string]func(*Event) string{
	"caller":   func(e *Event) string { return e.Caller },
	"server":   func(e *Event) string { return e.Server },
	"tool":     func(e *Event) string { return e.Tool },
	"decision": func(e *Event) string { return e.Decision },
	"outcome":  func(e *Event) string { return e.Outcome },
	"code":     func(e *Event) string { return e.Code },
	"minute":   func(e *Event) string { return e.Time.UTC().Truncate(time.Minute).Format(time.RFC3339) },
	"hour":     func(e *Event) string { return e.Time.UTC().Truncate(time.Hour).Format(time.RFC3339) },
	"day":      func(e *Event) string { return e.Time.UTC().Format(time.DateOnly) },
}

// Stats sum up the calls and searches that match a filter.
type Stats struct {
	Total  *Group   `json:"total"`
	Groups []*Group `json:"groups"`
	// BadArguments holds the callers who sent invalid or overridden arguments.
	BadArguments  []*Group `json:"bad_arguments"`
	EmptySearches []Count  `json:"empty_searches"`
}

// A Count says how often a query found nothing.
type Count struct {
	Query string `json:"query"`
	Count int    `json:"count"`
}

// A Group sums up some calls.
type Group struct {
	Key     map[string]string `json:"key,omitempty"`
	Calls   int               `json:"calls"`
	Denials int               `json:"denials"`
	// Errors counts allowed calls that did not end well, except cancelled ones.
	Errors    int     `json:"errors"`
	ErrorRate float64 `json:"error_rate"`
	// The percentiles are of the calls that ran.
	P50           float64 `json:"p50_ms"`
	P95           float64 `json:"p95_ms"`
	P99           float64 `json:"p99_ms"`
	BytesUpstream int64   `json:"bytes_upstream"`
	BytesReturned int64   `json:"bytes_returned"`
	BytesSaved    int64   `json:"bytes_saved"`
	Invalid       int     `json:"invalid_arguments"`
	// Overridden counts calls that asked for another value than a pin forced.
	Overridden int `json:"overridden"`

	id        string
	timed     int
	latencies map[int]int
}

// Stats groups calls by any of caller, server, tool, decision, outcome, code,
// minute, hour and day.
func (l *Log) Stats(ctx context.Context, f Filter, by []string) (*Stats, error) {
	for _, name := range by {
		if groupings[name] == nil {
			return nil, fmt.Errorf("cannot group by %q: use %s", name, strings.Join(slices.Sorted(maps.Keys(groupings)), ", "))
		}
	}
	stats := &Stats{Total: &Group{}}
	groups, offenders := tally{}, tally{}
	for r, err := range l.Calls(ctx, f) {
		if err != nil {
			return nil, err
		}
		overridden := r.wasOverridden()
		stats.Total.add(&r.Event, overridden)
		groups.find(&r.Event, by).add(&r.Event, overridden)
		if overridden || r.Code == invalidArguments {
			offenders.find(&r.Event, []string{"caller"}).add(&r.Event, overridden)
		}
		if len(groups) > maxGroups {
			return nil, fmt.Errorf("there are more than %d groups: group by less, or filter more", maxGroups)
		}
	}
	stats.Total.finish()
	stats.Groups, stats.BadArguments = groups.sorted(slices.ContainsFunc(by, isPeriod)), offenders.sorted(false)
	var err error
	stats.EmptySearches, err = l.emptySearches(ctx, f)
	return stats, err
}

func isPeriod(name string) bool { return name == "minute" || name == "hour" || name == "day" }

const invalidArguments = "invalid_arguments"

func (e *Event) wasOverridden() bool { return e.Overridden != nil && disagree(e.Args, e.Overridden) }

func disagree(asked, forced json.RawMessage) bool {
	var askedMembers, forcedMembers map[string]json.RawMessage
	if json.Unmarshal(asked, &askedMembers) != nil || json.Unmarshal(forced, &forcedMembers) != nil {
		return !bytes.Equal(asked, forced)
	}
	for name, value := range forcedMembers {
		if askedMembers[name] != nil && disagree(askedMembers[name], value) {
			return true
		}
	}
	return false
}

type tally map[string]*Group

func (t tally) find(e *Event, by []string) *Group {
	var id strings.Builder
	for _, name := range by {
		id.WriteString(groupings[name](e) + "\x00")
	}
	g := t[id.String()]
	if g == nil {
		g = &Group{id: id.String(), Key: map[string]string{}}
		for _, name := range by {
			g.Key[name] = groupings[name](e)
		}
		t[g.id] = g
	}
	return g
}

// sorted puts the busiest group first, unless the groups are in time.
func (t tally) sorted(byKey bool) []*Group {
	groups := make([]*Group, 0, len(t))
	for _, g := range t {
		g.finish()
		groups = append(groups, g)
	}
	slices.SortFunc(groups, func(a, b *Group) int {
		if byKey {
			return strings.Compare(a.id, b.id)
		}
		return cmp.Or(b.Calls-a.Calls, strings.Compare(a.id, b.id))
	})
	return groups
}

func (g *Group) add(e *Event, overridden bool) {
	g.Calls++
	if e.Decision == Deny {
		g.Denials++
	} else if e.Outcome != OK && e.Outcome != Cancelled {
		g.Errors++
	}
	if e.Code == invalidArguments {
		g.Invalid++
	}
	if overridden {
		g.Overridden++
	}
	g.BytesUpstream += int64(e.BytesUpstream)
	g.BytesReturned += int64(e.BytesReturned)
	g.BytesSaved += int64(max(0, e.BytesUpstream-e.BytesReturned))
	if e.Outcome != NotRun && e.DurationMS > 0 {
		if g.latencies == nil {
			g.latencies = map[int]int{}
		}
		g.timed++
		g.latencies[int(math.Round(math.Log2(e.DurationMS)*bucketsPerFold))]++
	}
}

func (g *Group) finish() {
	g.ErrorRate = float64(g.Errors) / float64(max(g.Calls-g.Denials, 1))
	g.P50, g.P95, g.P99 = g.percentile(0.50), g.percentile(0.95), g.percentile(0.99)
}

func (g *Group) percentile(share float64) float64 {
	seen := 0
	for _, bucket := range slices.Sorted(maps.Keys(g.latencies)) {
		if seen += g.latencies[bucket]; float64(seen) >= share*float64(g.timed) {
			return math.Round(math.Exp2(float64(bucket)/bucketsPerFold)*100) / 100
		}
	}
	return 0
}

func (l *Log) emptySearches(ctx context.Context, f Filter) ([]Count, error) {
	counts := map[string]int{}
	for data, err := range l.Others(ctx, "search", f) {
		if err != nil {
			return nil, err
		}
		var s Search
		if json.Unmarshal(data, &s) == nil && s.Hits == 0 && s.Query != "" && fits(f.Server, s.Server) && (len(counts) < maxGroups || counts[s.Query] > 0) {
			counts[s.Query]++
		}
	}
	list := make([]Count, 0, len(counts))
	for query, count := range counts {
		list = append(list, Count{query, count})
	}
	slices.SortFunc(list, func(a, b Count) int { return cmp.Or(b.Count-a.Count, strings.Compare(a.Query, b.Query)) })
	return list[:min(len(list), maxEmptyShown)], nil
}
