package omni

import (
	"context"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"omnimcp/omni/config"
	"omnimcp/omni/internal/policy"
	"omnimcp/omni/internal/redact"
	"omnimcp/registry"
	"omnimcp/upstream"
)

// sourceWait bounds how long a request waits for the first reading of a registry.
const sourceWait = 10 * time.Second

// A catalog is the servers and the rules at one moment. A request reads one
// catalog from start to end, and a change builds another.
type catalog struct {
	*rules
	changes int64
	// servers are in order of name, with the built-in one last.
	servers []*server
	byName  map[string]*server
	// byAlias holds last segments, and the registry names of configured servers.
	byAlias map[string][]*server
	// redactor masks what any policy does, for text that no one policy covers.
	redactor func() *redact.Redactor
}

// catalog returns the current catalog.
func (g *Gateway) catalog() *catalog {
	if c := g.built.Load(); c.changes == g.changes.Load() {
		return c
	}
	g.building.Lock()
	defer g.building.Unlock()
	if c := g.built.Load(); c.changes != g.changes.Load() {
		g.install(g.build(c.rules))
	}
	return g.built.Load()
}

// settled returns the catalog once the registry has had its chance to load. The
// error means that nobody knows yet which servers are switched off.
func (g *Gateway) settled(ctx context.Context) (*catalog, error) {
	c := g.catalog()
	if !c.waited.Load() || !g.registry.Loaded() {
		bounded, cancel := context.WithTimeout(ctx, sourceWait)
		defer cancel()
		if err := g.registry.Wait(bounded); err != nil {
			return c, err
		}
		c.waited.Store(ctx.Err() == nil)
	}
	return g.catalog(), nil
}

func (g *Gateway) build(r *rules) *catalog {
	c := &catalog{rules: r, changes: g.changes.Load(), byName: map[string]*server{}, byAlias: map[string][]*server{}}
	// An entry that the config names is reached that way alone, under its policy.
	claimed := map[string]bool{}
	for name, settings := range r.cfg.Servers {
		c.byName[name], claimed[settings.Registry] = g.configured(r, name, settings), true
	}
	for _, name := range g.registry.Names() {
		if claimed[name] || c.byName[name] != nil {
			continue
		}
		if s := g.registered(r, name); s != nil {
			c.byName[name] = s
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.byName)) {
		s := c.byName[name]
		c.servers, s.names = append(c.servers, s), []string{name}
		if s.entry != nil {
			s.names = append(s.names, s.entry.Name)
		}
		for _, alias := range s.aliases() {
			c.byAlias[alias] = append(c.byAlias[alias], s)
		}
	}
	c.byName[builtinName] = newBuiltinServer()
	c.servers = append(c.servers, c.byName[builtinName])
	c.redactor = sync.OnceValue(c.redactAll)
	return c
}

func (s *server) aliases() []string {
	var aliases []string
	for _, name := range s.names {
		aliases = append(aliases, name, path.Base(name))
	}
	slices.Sort(aliases)
	return slices.DeleteFunc(slices.Compact(aliases), func(alias string) bool { return alias == s.name })
}

// install makes c the current catalog, and its servers the pool's.
func (g *Gateway) install(c *catalog) {
	var specs []upstream.Spec
	for _, s := range c.servers {
		if s.off == "" && !s.isBuiltin() {
			s.spec.KeepRunning = s.spec.KeepRunning && g.opts.Resident && g.registry.Loaded()
			specs = append(specs, s.spec)
		}
	}
	for name, up := range g.pool.Set(specs) {
		c.byName[name].up = up
	}
	g.built.Store(c)
	g.search.forgetAllBut(c)
	for _, warning := range c.cfg.Warnings {
		g.warn(warning)
	}
	for _, s := range c.servers {
		if s.problem != "" && s.entry == nil && c.cfg.Servers[s.name].Registry == "" {
			g.warn(fmt.Sprintf("%s cannot be used: %s", s.name, s.problem))
		}
	}
}

func (c *catalog) redactAll() *redact.Redactor {
	stack := c.defaults.layers()
	for _, s := range c.servers {
		for _, set := range s.policies {
			stack = append(stack, set.layers()...)
		}
	}
	for _, p := range c.profiles {
		stack = slices.AppendSeq(append(stack, p.everywhere), maps.Values(p.servers))
	}
	redactor, _ := stack.Redactor() // each layer's rules were checked as it was compiled
	return redactor
}

func (set *policySet) layers() policy.Stack {
	return slices.AppendSeq(policy.Stack{set.all}, maps.Values(set.kinds))
}

func sources(cfg *config.Config) []registry.Source {
	list := make([]registry.Source, len(cfg.Registries))
	for i, r := range cfg.Registries {
		list[i] = registry.Source{Location: r.Source, Headers: r.Headers, Interval: r.Interval, Trusted: r.Trusted, AutoEnable: r.AutoEnable}
	}
	return list
}

// restartKeys names the settings that differ, and that a reload cannot change.
func restartKeys(old, next *config.Config) string {
	var keys []string
	for key, pair := range map[string][2]any{
		"nats": {old.NATS, next.NATS}, "telemetry": {old.Telemetry, next.Telemetry}, "search": {old.Search, next.Search},
		"results": {old.Results, next.Results}, "http.tls_cert": {old.HTTP.TLSCert, next.HTTP.TLSCert},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return strings.Join(keys, ", ")
}
