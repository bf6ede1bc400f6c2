package audit

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	fastjson "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"omnimcp/omni/internal/policy"
	"omnimcp/omni/internal/storage"
)

// maxHeld bounds the events that wait behind an open call to keep their order.
const maxHeld = 5_000

// A Filter selects calls. Its zero value selects all. Caller, Server and Tool
// are patterns in which * stands for any text.
type Filter struct {
	Since, Until                            time.Time
	Caller, Server, Tool, Decision, Outcome string
}

// Check names a value that could match nothing.
func (f Filter) Check() error {
	outcomes := []string{OK, ToolError, Error, Timeout, Cancelled, NotRun, Unknown}
	switch {
	case f.Decision != "" && f.Decision != Allow && f.Decision != Deny:
		return fmt.Errorf("%q is not a decision: use %s or %s", f.Decision, Allow, Deny)
	case f.Outcome != "" && !slices.Contains(outcomes, f.Outcome):
		return fmt.Errorf("%q is not an outcome: use one of %s", f.Outcome, strings.Join(outcomes, ", "))
	}
	return nil
}

func (f Filter) matches(e *Event) bool {
	return f.covers(e.Header) && fits(f.Server, e.Server) && fits(f.Tool, e.Tool) && fits(f.Decision, e.Decision) && fits(f.Outcome, e.Outcome)
}

func (f Filter) covers(h Header) bool {
	return !h.Time.Before(f.Since) && (f.Until.IsZero() || h.Time.Before(f.Until)) && fits(f.Caller, h.Caller)
}

func fits(pattern, value string) bool { return pattern == "" || policy.Match(pattern, value) }

// subjects narrows the read on the server. A name may have failed to resolve.
func (f Filter) subjects(withIntents bool) []string {
	tokens := func(name string) []string {
		if name == "" || strings.Contains(name, "*") {
			return []string{"*"}
		}
		return slices.Compact([]string{token(name), unknownToken})
	}
	var subjects []string
	for _, server := range tokens(f.Server) {
		for _, tool := range tokens(f.Tool) {
			subjects = append(subjects, "call."+tokens(f.Decision)[0]+"."+server+"."+tool)
			if withIntents && f.Decision != Deny {
				subjects = append(subjects, "intent."+server+"."+tool)
			}
		}
	}
	return subjects
}

// A Record is an event, and the JSON that it was read from.
type Record struct {
	Event
	JSON []byte
}

// Calls yields the calls that match, oldest first, in constant memory. An intent
// with no outcome is a call whose outcome is unknown.
func (l *Log) Calls(ctx context.Context, f Filter) iter.Seq2[*Record, error] {
	return l.calls(ctx, f, false)
}

// Follow is Calls, and then yields each new call until ctx ends.
func (l *Log) Follow(ctx context.Context, f Filter) iter.Seq2[*Record, error] {
	return l.calls(ctx, f, true)
}

func (l *Log) calls(ctx context.Context, f Filter, follow bool) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		r := &callReader{filter: f, yield: yield, open: map[string]*slot{}, shown: map[string]bool{}, follow: follow}
		state, err := l.stream.State(ctx)
		if err == nil && state.Last > 0 {
			err = r.history(l.stream.Read(ctx, storage.Query{Subjects: f.subjects(true), Since: f.Since, To: state.Last}))
		}
		if err == nil && follow && !r.stopped {
			err = r.live(l.stream.Read(ctx, storage.Query{Subjects: f.subjects(false), From: state.Last + 1, Follow: true}))
		}
		if err != nil && !r.stopped {
			yield(nil, err)
		}
	}
}

// A callReader puts calls in the order in which they began.
type callReader struct {
	filter  Filter
	yield   func(*Record, error) bool
	follow  bool
	stopped bool

	queue []*slot
	open  map[string]*slot
	shown map[string]bool // open intents that were yielded as unknown
}

// A slot holds a call's intent until its call event takes that place.
type slot struct {
	storage.Message
	ended, overtaken bool
}

func (r *callReader) history(messages iter.Seq2[storage.Message, error]) error {
	for m, err := range messages {
		if err != nil {
			return err
		}
		r.add(m)
		if past := !r.filter.Until.IsZero() && m.Stored.After(r.filter.Until.Add(time.Hour)); r.stopped || past && len(r.queue) == 0 {
			break
		}
	}
	for _, s := range r.open {
		if s.overtaken {
			r.queue = append(r.queue, s)
		}
	}
	for _, s := range r.queue {
		r.emit(s)
	}
	return nil
}

func (r *callReader) add(m storage.Message) {
	id, isIntent := strings.CutPrefix(m.ID, intentMark)
	s := r.open[id]
	if s == nil || s.overtaken {
		s = new(slot)
		r.queue = append(r.queue, s)
	}
	if s.Message, s.ended = m, !isIntent; isIntent {
		r.open[id] = s
	} else {
		delete(r.open, id)
	}
	for len(r.queue) > 0 && (r.queue[0].ended || len(r.queue) > maxHeld) {
		if head := r.queue[0]; head.ended {
			r.emit(head)
		} else {
			head.overtaken = true
		}
		r.queue[0], r.queue = nil, r.queue[1:]
	}
}

func (r *callReader) live(messages iter.Seq2[storage.Message, error]) error {
	for m, err := range messages {
		if err != nil {
			return err
		}
		if !r.shown[m.ID] {
			r.emit(&slot{Message: m, ended: true})
		}
		if r.stopped {
			break
		}
	}
	return nil
}

func (r *callReader) emit(s *slot) {
	if r.stopped || s.ended && r.filter.Outcome != "" && !bytes.Contains(s.Data, []byte(r.filter.Outcome)) {
		return
	}
	record := &Record{JSON: s.Data}
	var err error
	if s.ended {
		err = fastjson.Unmarshal(s.Data, &record.Event, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	} else if record.Event, err = lostCall(s.Message); err == nil {
		if r.follow && time.Now().Before(record.Deadline) {
			return // its outcome is on the way
		}
		record.JSON, r.shown[record.ID] = record.encode(), true
	}
	switch {
	case err != nil:
		r.yield(nil, fmt.Errorf("message %d of the audit stream is not an event; omni audit verify checks the stream: %w", s.Seq, err))
		r.stopped = true
	case r.filter.matches(&record.Event):
		r.stopped = !r.yield(record, nil)
	}
}

// Others yields the events of a kind, "search" or "change", as JSON. Of the
// filter, only the times and the caller apply.
func (l *Log) Others(ctx context.Context, kind string, f Filter) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for m, err := range l.stream.Read(ctx, storage.Query{Subjects: []string{token(kind) + ".>"}, Since: f.Since}) {
			var h Header
			if err == nil {
				err = fastjson.Unmarshal(m.Data, &h)
			}
			if (err != nil || f.covers(h)) && !yield(m.Data, err) || err != nil {
				return
			}
		}
	}
}
