package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"omnimcp/registry/internal/serverjson"
)

const maxRevisions = 50

// State is what owners have decided about one server.
type State struct {
	// Disabled switches off a server, even one that needs no review.
	Disabled bool `json:"disabled,omitempty"`
	// Launch is the digest of exactly what was approved to run, and Document
	// that of its server.json. They are empty until the server is enabled.
	Launch    string            `json:"launch,omitempty"`
	Document  string            `json:"document,omitempty"`
	Version   string            `json:"version,omitempty"`
	Via       string            `json:"via,omitempty"`
	Variables map[string]string `json:"variables,omitempty"`
	// Tools holds the digest of each approved definition, by name.
	Tools map[string]string `json:"tools,omitempty"`
	Edit  Edit              `json:"edit,omitzero"`
	// EvalScore is the last one that was measured.
	EvalScore *float64 `json:"eval_score,omitempty"`
}

// An Edit is an owner's words and rules for a server, beside its publisher's.
type Edit struct {
	Description string          `json:"description,omitempty"`
	Policy      json.RawMessage `json:"policy,omitempty"`
}

// A Revision is one step in a server's history.
type Revision struct {
	Number int       `json:"number"`
	Time   time.Time `json:"time"`
	By     string    `json:"by"`
	Action string    `json:"action"`
	// Parent is the revision that a rollback from this one restores.
	Parent int   `json:"parent"`
	State  State `json:"state"`
}

// A Record is a server's history. It is immutable, and a nil one is empty.
type Record struct{ stored storedRecord }

type storedRecord struct {
	header
	Revisions []Revision `json:"revisions"`
	// Definitions holds the tools that revisions name, by digest.
	Definitions map[string]json.RawMessage `json:"definitions,omitempty"`
	Proposed    *Edit                      `json:"proposed,omitempty"`
}

// Record returns the history that is kept under id.
func (r *Registry) Record(id string) *Record {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.records[id]
}

// Revisions lists the latest revisions, oldest first.
func (r *Record) Revisions() []Revision {
	if r == nil {
		return nil
	}
	return r.stored.Revisions
}

// State is that of the latest revision.
func (r *Record) State() State {
	if r == nil {
		return State{}
	}
	return r.stored.last().State
}

// Proposed returns the edit that awaits approval, or nil.
func (r *Record) Proposed() *Edit {
	if r == nil {
		return nil
	}
	return r.stored.Proposed
}

// Approves reports whether this very definition of a tool was approved.
func (r *Record) Approves(name string, definition json.RawMessage) bool {
	return r.State().Tools[name] == serverjson.Digest(definition)
}

func (s *storedRecord) last() Revision {
	if len(s.Revisions) == 0 {
		return Revision{}
	}
	return s.Revisions[len(s.Revisions)-1]
}

// A Change is one decision about a server.
type Change struct {
	By, Action, Detail string
	// Apply alters the state. It may run more than once, and must replace maps
	// rather than write to them.
	Apply func(*State)
	// Tools, unless nil, become the approved definitions, by name.
	Tools map[string]json.RawMessage
}

// Change adds a revision to the record under id.
func (r *Registry) Change(ctx context.Context, id string, c Change) error {
	return r.changeRecord(ctx, id, c, func(s *storedRecord) error {
		state := s.last().State
		if c.Apply != nil {
			c.Apply(&state)
		}
		if c.Tools != nil {
			state.Tools = map[string]string{}
		}
		for name, definition := range c.Tools {
			state.Tools[name] = serverjson.Digest(definition)
			s.Definitions[state.Tools[name]] = definition
		}
		if s.Proposed != nil && describe(*s.Proposed) == describe(state.Edit) {
			s.Proposed = nil
		}
		s.add(c, s.last().Number, state)
		return nil
	})
}

// ProposeEdit leaves an edit for approval, in place of any other. Nil withdraws it.
func (r *Registry) ProposeEdit(ctx context.Context, id, by string, edit *Edit) error {
	c := Change{By: by, Action: "reject"}
	if edit != nil {
		c.Action, c.Detail = "propose", r.Record(id).EditDiff(*edit).Text
	}
	return r.changeRecord(ctx, id, c, func(s *storedRecord) error { s.Proposed = edit; return nil })
}

// Rollback restores the state before the last change, or that of a given revision.
func (r *Registry) Rollback(ctx context.Context, id, by string, to int) error {
	c := Change{By: by, Action: "rollback"}
	if to != 0 {
		c.Detail = fmt.Sprint("to revision ", to)
	}
	return r.changeRecord(ctx, id, c, func(s *storedRecord) error {
		number := to
		if to == 0 {
			number = s.last().Parent
		}
		var target Revision
		switch i := slices.IndexFunc(s.Revisions, func(r Revision) bool { return r.Number == number }); {
		case i >= 0:
			target = s.Revisions[i]
		case number != 0 || describe(s.last().State) == describe(State{}):
			return refuse(fs.ErrNotExist, "there is no such revision to go back to; omni registry show lists them")
		}
		s.add(c, target.Parent, target.State)
		return nil
	})
}

func (s *storedRecord) add(c Change, parent int, state State) {
	s.Revisions = append(s.Revisions, Revision{Number: s.last().Number + 1, Time: time.Now().UTC(), By: c.By, Action: c.Action, Parent: parent, State: state})
	s.Revisions = s.Revisions[max(0, len(s.Revisions)-maxRevisions):]
	used := map[string]bool{}
	for _, revision := range s.Revisions {
		for _, digest := range revision.State.Tools {
			used[digest] = true
		}
	}
	maps.DeleteFunc(s.Definitions, func(digest string, _ json.RawMessage) bool { return !used[digest] })
}

func (r *Registry) changeRecord(ctx context.Context, id string, c Change, change func(*storedRecord) error) error {
	data, err := modify(ctx, r.opts.State, recordPrefix+id, func(s *storedRecord) error {
		if s.Definitions == nil {
			s.Definitions = map[string]json.RawMessage{}
		}
		return change(s)
	})
	if err != nil {
		return err
	}
	r.apply(recordPrefix+id, data)
	return r.opts.Audit(ctx, c.By, c.Action, id, c.Detail)
}
