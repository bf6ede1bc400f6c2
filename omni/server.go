package omni

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"omnimcp/omni/config"
	"omnimcp/omni/internal/policy"
	"omnimcp/registry"
	"omnimcp/upstream"
)

// Why a server is switched off.
const (
	offDisabled = "disabled"
	offReview   = "awaiting_review"
	offBroken   = "misconfigured"
)

// A server is one entry of a catalog: the config's word on it, the registry's,
// and its owners'.
type server struct {
	name, title, description string
	// names holds its own name, and that of its registry entry.
	names    []string
	keywords []string
	entry    *registry.Entry // nil if it has none
	// policies are in rising order of authority over descriptions and budgets.
	policies []*policySet
	standing standing
	// trusted servers are believed when they call a tool read-only.
	trusted bool

	// off is empty for a server that can be used. problem explains offBroken.
	off, problem string
	spec         upstream.Spec
	up           *upstream.Server // nil while it is off, and for the built-in one

	// A reviewed server shows only the tools that its record approves.
	reviewed bool
	recordID string
	record   *registry.Record

	mu       sync.Mutex
	listings map[string]*listing // by the owner of the list
	accesses map[*profile]*access
}

// standing is what is known of a server's quality.
type standing struct {
	owner string
	tier  config.Tier
	score float64
	sla   *config.SLA
}

func (s *server) isBuiltin() bool { return s.name == builtinName }

func (s *server) deprecated() bool { return s.entry != nil && s.entry.Deprecated }

// configured makes a server of the operator's own.
func (g *Gateway) configured(r *rules, name string, settings config.Server) *server {
	s := &server{name: name, description: settings.Description, keywords: settings.Keywords, trusted: true, reviewed: settings.Review}
	s.spec = newSpec(name, settings, r.cfg.Defaults)
	s.addPolicy(r.defaults)
	err := g.takeEntry(s, settings)
	if own, broken := compilePolicy("mcpServers."+name+".policy", policy.Server, settings.Policy); broken == nil {
		s.addPolicy(own)
	} else {
		err = broken
	}
	s.recordID = name + "@" + s.spec.Digest()
	s.record = g.registry.Record(s.recordID)
	s.takeScore(g.registry.Record(name))
	switch {
	case settings.Disabled || g.registry.Record(name).State().Disabled || s.entry != nil && g.registry.Record(s.entry.Name).State().Disabled:
		s.off = offDisabled
	case settings.Problem != "":
		s.off, s.problem = offBroken, settings.Problem
	case err != nil:
		s.off, s.problem = offBroken, err.Error()
	}
	return s
}

// takeEntry gives a configured server the metadata and policy of its registry
// entry, and its way there if the config has none.
func (g *Gateway) takeEntry(s *server, settings config.Server) error {
	if settings.Registry == "" {
		return nil
	}
	state := g.registry.Record(settings.Registry).State()
	e := g.registry.Entry(settings.Registry, cmp.Or(settings.Version, state.Version))
	if e == nil || e.Deleted {
		return fmt.Errorf("no registry has %s %s; check the name with omni registry search", settings.Registry, settings.Version)
	}
	if e.Contested {
		return fmt.Errorf("%s would come from an untrusted source, without the policy that a trusted one may set; list the trusted source first, and check it with omni registry sync", e.Name)
	}
	if err := s.describeBy(e, state); err != nil || settings.Command != "" || settings.URL != "" || settings.OpenAPI != nil {
		return err
	}
	plan, err := e.Plan(registry.Settings{Via: settings.Via, Variables: settings.Variables, Env: settings.Env, Headers: settings.Headers})
	s.spec = planned(s.spec, plan)
	return err
}

// registered makes a server of a registry entry, or returns nil if that is deleted.
func (g *Gateway) registered(r *rules, name string) *server {
	record := g.registry.Record(name)
	state := record.State()
	e := g.registry.Entry(name, state.Version)
	if e == nil || e.Deleted {
		if e = g.registry.Entry(name, ""); e == nil {
			return nil
		}
	}
	s := &server{name: name, entry: e, trusted: e.Trusted, reviewed: !e.AutoEnable, recordID: name, record: record}
	s.addPolicy(r.defaults)
	err := s.describeBy(e, state)
	s.takeScore(record)
	switch {
	case state.Disabled:
		s.off = offDisabled
	case !g.registry.Loaded(), s.reviewed && state.Document != e.Digest():
		s.off = offReview
	default:
		plan, unplanned := e.Plan(registry.Settings{Via: state.Via, Variables: state.Variables})
		s.spec = planned(newSpec(name, config.Server{}, r.cfg.Defaults), plan)
		if err = errors.Join(err, unplanned); err != nil {
			s.off, s.problem = offBroken, err.Error()
		} else if s.reviewed && state.Launch != s.spec.Digest() {
			s.off = offReview
		}
	}
	return s
}

// describeBy takes an entry's words and policy, and then its owner's.
func (s *server) describeBy(e *registry.Entry, state registry.State) error {
	s.entry, s.title, s.description = e, e.Title, cmp.Or(s.description, state.Edit.Description, e.Description)
	if e.Trusted {
		blocks, err := e.Policies()
		for _, block := range blocks {
			err = errors.Join(err, s.addBlock("the policy of "+e.Name, block))
		}
		if err != nil {
			return err
		}
	}
	if state.Edit.Policy == nil {
		return nil
	}
	return s.addBlock("the owner's policy for "+e.Name, state.Edit.Policy)
}

func (s *server) addBlock(source string, block []byte) error {
	set, err := parsePolicy(source, block)
	if err == nil {
		s.addPolicy(set)
	}
	return err
}

func (s *server) addPolicy(set *policySet) {
	s.policies = append(s.policies, set)
	was := s.standing
	s.standing = standing{cmp.Or(set.Owner, was.owner), cmp.Or(set.Tier, was.tier), cmp.Or(set.EvalScore, was.score), cmp.Or(set.SLA, was.sla)}
}

// takeScore prefers a measured score to a claimed one.
func (s *server) takeScore(record *registry.Record) {
	if score := record.State().EvalScore; score != nil {
		s.standing.score = *score
	}
}

func newSpec(name string, s config.Server, defaults config.Defaults) upstream.Spec {
	spec := upstream.Spec{
		Name: name, Command: s.Command, Args: s.Args, Env: s.Env, Dir: s.Dir, URL: s.URL, Headers: s.Headers, Auth: upstreamAuth(s.OAuth),
		Protocol: s.Protocol, Roots: s.Roots, ForwardRoots: s.ForwardRoots, Sampling: s.Sampling, PerCaller: s.Connection == "per_caller",
		Timeout: cmp.Or(s.Timeout, defaults.Timeout), StartTimeout: s.StartTimeout, IdleTimeout: cmp.Or(s.IdleTimeout, defaults.IdleTimeout),
		KeepRunning: s.KeepRunning, MaxInFlight: s.MaxInFlight, MaxMessageBytes: s.MaxMessageBytes,
	}
	if s.Type == "sse" { // clients write "http" for servers of either kind
		spec.Transport = s.Type
	}
	if s.OpenAPI != nil {
		spec.OpenAPI = &upstream.OpenAPI{Document: s.OpenAPI.Document}
	}
	if s.GRPC != nil {
		spec.GRPC = &upstream.GRPC{Protos: s.GRPC.Protos, ImportPaths: s.GRPC.ImportPaths}
	}
	return spec
}

func planned(spec upstream.Spec, plan registry.Plan) upstream.Spec {
	spec.Command, spec.Args, spec.Env, spec.URL, spec.Headers, spec.Transport = plan.Command, plan.Args, plan.Env, plan.URL, plan.Headers, plan.Transport
	switch d := plan.Definition; {
	case d == nil:
	case d.OpenAPI != "":
		spec.OpenAPI = &upstream.OpenAPI{Document: d.OpenAPI}
	default:
		spec.GRPC = &upstream.GRPC{Protos: []string{d.Proto}, ImportPaths: []string{d.Root}}
	}
	return spec
}
