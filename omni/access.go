package omni

import (
	"encoding/json"
	"path"
	"slices"
	"sync"

	"omnimcp/omni/internal/policy"
	"omnimcp/omni/internal/schema"
)

// signatureBytes is about 40 tokens, and spells out most tools in full.
const signatureBytes = 170

// An access is what one profile may do on one server. Discovery and calls both
// go by it, so that they cannot disagree.
type access struct {
	server *server
	stack  policy.Stack
	// budget stands in for the stack on the built-in server, which is bound by
	// no rule that does not name it.
	budget policy.Stack
}

// access returns nil if the caller may not use the server.
func (c *catalog) access(p *profile, s *server) *access {
	if p == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	a, known := s.accesses[p]
	if !known {
		if s.accesses == nil {
			s.accesses = map[*profile]*access{}
		}
		a = c.newAccess(p, s)
		s.accesses[p] = a
	}
	return a
}

func (c *catalog) newAccess(p *profile, s *server) *access {
	a := &access{server: s}
	if s.isBuiltin() {
		if own := p.servers[builtinName]; own != nil {
			a.stack = policy.Stack{own}
		}
		a.budget = slices.Concat(c.defaults.layersFor(p), policy.Stack{p.everywhere}, a.stack)
		return a
	}
	own, granted := c.callerRules(p, s)
	for _, set := range s.policies {
		a.stack = append(a.stack, set.layersFor(p)...)
	}
	a.stack = append(append(a.stack, p.everywhere), own...)
	if c.readOnly != nil {
		a.stack = append(a.stack, c.readOnly)
	}
	if p.Servers != nil && !granted || a.stack.ForbidsAll() {
		return nil
	}
	return a
}

// callerRules returns the layers under the caller's servers that name s. A short
// name restricts a stranger's entry, but grants none: it may be meant for another.
func (c *catalog) callerRules(p *profile, s *server) (layers policy.Stack, granted bool) {
	for _, pattern := range p.patterns {
		inFull := slices.ContainsFunc(s.names, func(name string) bool { return policy.Match(pattern, name) })
		inShort := c.byName[pattern] == nil && slices.ContainsFunc(s.names, func(name string) bool { return pattern == path.Base(name) })
		if inFull || inShort {
			layers, granted = append(layers, p.servers[pattern]), granted || inFull || s.trusted
		}
	}
	return layers, granted
}

func (set *policySet) layersFor(p *profile) policy.Stack {
	if layer := set.kinds[p.Kind]; layer != nil {
		return policy.Stack{set.all, layer}
	}
	return policy.Stack{set.all}
}

// forbids returns why the tool may not be used whatever its arguments, or "".
func (a *access) forbids(t *tool) string {
	if reason := a.stack.Forbids(t.Name, t.effect); reason != "" {
		return reason
	}
	if _, err := a.stack.Pins(t.Name); err != nil {
		return err.Error()
	}
	return ""
}

// permitted returns the tools that may be used.
func (a *access) permitted(l *listing) []*tool {
	if l == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(l.tools), func(t *tool) bool { return a.forbids(t) != "" })
}

func (a *access) terms(tool string) *policy.Terms {
	terms, _ := a.stack.Terms(tool) // each layer's patterns were checked as it was compiled
	if a.budget != nil {
		general, _ := a.budget.Terms(tool)
		terms.Budget = general.Budget
	}
	return terms
}

// A view is a tool as one profile has it. Its parts are made when first needed.
type view struct {
	forbidden string
	pins      policy.Pins
	terms     func() *policy.Terms
	signature func() string
	tool      *tool
}

func (a *access) view(t *tool) *view {
	if v, ok := t.views.Load(a); ok {
		return v.(*view)
	}
	v := &view{forbidden: a.forbids(t), tool: t}
	v.pins, _ = a.stack.Pins(t.Name) // a conflict is in forbidden
	v.terms = sync.OnceValue(func() *policy.Terms { return a.terms(t.Name) })
	v.signature = sync.OnceValue(func() string { return schema.Signature(v.schema(), signatureBytes) })
	t.views.Store(a, v)
	return v
}

// schema is the tool's input schema without its pinned parameters.
func (v *view) schema() json.RawMessage {
	if len(v.pins) == 0 {
		return schema.Public(v.tool.InputSchema, nil)
	}
	return schema.Public(v.tool.InputSchema, v.pins)
}
