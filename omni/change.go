package omni

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"omnimcp/registry"
)

// Disable switches a server off on every gateway that shares this one's state.
func (g *Gateway) Disable(ctx context.Context, by Admin, name string) error {
	return g.changeState(ctx, name, registry.Change{By: by.Name, Action: "disable", Apply: func(state *registry.State) { state.Disabled = true }})
}

// SetEvalScore records a measured score, which replaces the one in a server's policy.
func (g *Gateway) SetEvalScore(ctx context.Context, by Admin, name string, score float64) error {
	return g.changeState(ctx, name, registry.Change{By: by.Name, Action: "score", Detail: fmt.Sprint(score), Apply: func(state *registry.State) { state.EvalScore = &score }})
}

func (g *Gateway) changeState(ctx context.Context, name string, change registry.Change) error {
	_, s, err := g.managed(ctx, name)
	if err != nil {
		return err
	}
	return g.registry.Change(ctx, s.name, change)
}

// Rollback undoes a server's last change, or restores a given revision.
func (g *Gateway) Rollback(ctx context.Context, by Admin, name string, revision int) error {
	_, s, err := g.managed(ctx, name)
	if err != nil {
		return err
	}
	return g.registry.Rollback(ctx, g.latestRecord(s), by.Name, revision)
}

// latestRecord picks among a configured server's records: its own, that of its
// pinned tools, and its entry's.
func (g *Gateway) latestRecord(s *server) string {
	return slices.MaxFunc(append([]string{s.recordID}, s.names...), func(a, b string) int {
		last := func(id string) (r registry.Revision) {
			if revisions := g.registry.Record(id).Revisions(); len(revisions) > 0 {
				return revisions[len(revisions)-1]
			}
			return r
		}
		return cmp.Or(last(a).Time.Compare(last(b).Time), strings.Compare(b, a))
	})
}
