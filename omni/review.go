package omni

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"omnimcp/omni/internal/content"
	"omnimcp/registry"
	"omnimcp/upstream"
)

// A Review is a change that waits for an owner.
type Review struct {
	// ID stands for exactly this change, so that what is approved is what was shown.
	ID     string `json:"id"`
	Server string `json:"server"`
	// Kind is "enable", "update", "tools" or "edit".
	Kind string `json:"kind"`
	// Diff is printable: hidden characters are spelled out, and secrets masked.
	Diff     string   `json:"diff"`
	Findings []string `json:"findings"`

	approve func(ctx context.Context, by string) (notes []string, err error)
}

func newReview(server, kind string, diff registry.Diff, exact any) *Review {
	sum := sha256.Sum256(content.JSON([]any{server, kind, exact}))
	return &Review{ID: fmt.Sprintf("rev_%x", sum[:8]), Server: server, Kind: kind, Diff: diff.Text, Findings: append([]string{}, diff.Findings...)}
}

// Approve carries out the change, and returns what its owner should know.
func (r *Review) Approve(ctx context.Context, by Admin) (notes []string, err error) {
	return r.approve(ctx, by.Name)
}

// managed finds a server for an owner, who may use any.
func (g *Gateway) managed(ctx context.Context, name string) (*catalog, *server, error) {
	c, err := g.settled(ctx)
	if err != nil {
		return nil, nil, err
	}
	switch s, aliased := c.byName[name], c.byAlias[name]; {
	case s != nil && !s.isBuiltin():
		return c, s, nil
	case len(aliased) == 1:
		return c, aliased[0], nil
	case len(aliased) > 1:
		return nil, nil, fmt.Errorf("%q could mean %s, %s or others: give the full name", name, aliased[0].name, aliased[1].name)
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(c.byName)), func(name string) bool { return name == builtinName })
	return nil, nil, fmt.Errorf("there is no server %q.%s", name, suggest(name, names))
}

// Reviews lists what waits, for one server or, given "", for all. It asks the
// reviewed servers for their tools if refresh is set, and else goes by saved lists.
func (g *Gateway) Reviews(ctx context.Context, name string, refresh bool) ([]*Review, error) {
	c, err := g.settled(ctx)
	servers := c.servers
	if name != "" && err == nil {
		servers = make([]*server, 1)
		c, servers[0], err = g.managed(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	found := make([][]*Review, len(servers))
	owners := sync.OnceValue(func() map[string][]string { return c.toolOwners(ctx) })
	var workers errgroup.Group
	workers.SetLimit(16)
	for i, s := range servers {
		workers.Go(func() error {
			found[i] = []*Review{g.launchReview(c, s, name != ""), g.toolsReview(ctx, s, refresh, owners), g.editReview(s)}
			return nil
		})
	}
	_ = workers.Wait() // a server that cannot be asked has nothing to review
	return slices.DeleteFunc(append([]*Review{}, slices.Concat(found...)...), func(r *Review) bool { return r == nil }), nil
}

// launchReview offers a new version of a server that is in use, or one that was
// published here. A source's whole catalog does not wait for anyone.
func (g *Gateway) launchReview(c *catalog, s *server, asked bool) *Review {
	if s.recordID != s.name || !s.reviewed || s.off == offDisabled {
		return nil
	}
	state, latest := s.record.State(), g.registry.Entry(s.name, "")
	if latest == nil || s.off == "" && latest.Digest() == state.Document || state.Launch == "" && latest.Source != "" && !asked {
		return nil
	}
	review, err := g.planEnable(c, s, Launch{Version: latest.Version})
	if err != nil {
		review = newReview(s.name, "enable", registry.Diff{Findings: []string{err.Error()}}, latest.Digest())
		review.approve = func(context.Context, string) ([]string, error) { return nil, err }
	}
	return review
}

func (g *Gateway) toolsReview(ctx context.Context, s *server, refresh bool, owners func() map[string][]string) *Review {
	if !s.reviewed || s.up == nil {
		return nil
	}
	list := s.up.Saved(ctx, Caller{}.identity())
	if refresh {
		fresh, _ := s.up.Current(ctx, Caller{}.identity(), 0)
		list = cmp.Or(fresh, list)
	}
	if list == nil {
		return nil
	}
	tools := definitions(list)
	diff := s.record.ToolsDiff(tools, othersWith(s.name, owners))
	if diff.Text == "" {
		return nil
	}
	review := newReview(s.name, "tools", diff, tools)
	review.approve = func(ctx context.Context, by string) ([]string, error) {
		return nil, g.registry.Change(ctx, s.recordID, registry.Change{By: by, Action: "approve", Detail: diff.Text, Tools: tools})
	}
	return review
}

// toolOwners maps the folded name of each known tool to its servers.
func (c *catalog) toolOwners(ctx context.Context) map[string][]string {
	owners := map[string][]string{}
	for _, s := range c.servers {
		if s.up == nil {
			continue
		}
		for _, t := range cmp.Or(s.up.Saved(ctx, Caller{}.identity()), &upstream.List{}).Tools {
			owners[registry.FoldName(t.Name)] = append(owners[registry.FoldName(t.Name)], s.name)
		}
	}
	return owners
}

func othersWith(server string, owners func() map[string][]string) func(string) []string {
	return func(tool string) []string {
		return slices.DeleteFunc(slices.Clone(owners()[registry.FoldName(tool)]), func(name string) bool { return name == server })
	}
}

func (g *Gateway) editReview(s *server) *Review {
	if s.entry == nil {
		return nil
	}
	record := g.registry.Record(s.entry.Name)
	edit := record.Proposed()
	if edit == nil {
		return nil
	}
	diff := record.EditDiff(*edit)
	review := newReview(s.name, "edit", diff, edit)
	review.approve = func(ctx context.Context, by string) ([]string, error) {
		return nil, g.registry.Change(ctx, s.entry.Name, registry.Change{By: by, Action: "edit", Detail: diff.Text, Apply: func(state *registry.State) { state.Edit = *edit }})
	}
	return review
}

// ProposeEdit leaves an owner's description or policy for a registry entry to be
// approved. What is left empty stays as it is, and a nil edit withdraws the proposal.
func (g *Gateway) ProposeEdit(ctx context.Context, by Admin, name string, edit *registry.Edit) error {
	_, s, err := g.managed(ctx, name)
	switch {
	case err != nil:
		return err
	case s.entry == nil:
		return fmt.Errorf("%s is no registry entry; edit it in the config file", s.name)
	case edit == nil:
		return g.registry.ProposeEdit(ctx, s.entry.Name, by.Name, nil)
	}
	next := g.registry.Record(s.entry.Name).State().Edit
	if next.Description = cmp.Or(edit.Description, next.Description); edit.Policy != nil {
		if err := checkPolicy(edit.Policy); err != nil {
			return err
		}
		next.Policy = edit.Policy
	}
	return g.registry.ProposeEdit(ctx, s.entry.Name, by.Name, &next)
}
