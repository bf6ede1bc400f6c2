package omni

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"omnimcp/omni/config"
	"omnimcp/omni/internal/identity"
	"omnimcp/omni/internal/policy"
	"omnimcp/upstream"
)

// localCaller is whoever has not said who they are.
const localCaller = "local"

// A Caller is who a request is from. The zero value is the caller "local".
type Caller struct {
	// Name is a key under callers in the config.
	Name string

	// subject, claims and token come from an OIDC access token.
	subject string
	claims  map[string]any
	token   string
	// session tells one caller's clients apart, where that is possible.
	session string
}

func authenticated(c identity.Caller) Caller {
	return Caller{Name: c.Name, subject: c.Subject, claims: c.Claims, token: c.Token}
}

// String returns the name that the audit has for the caller.
func (c Caller) String() string { return cmp.Or(c.Name, c.subject, localCaller) }

// LogValue keeps the token out of logs.
func (c Caller) LogValue() slog.Value { return slog.StringValue(c.String()) }

// principal tells apart the people who share a profile.
func (c Caller) principal() string { return c.String() + "\x00" + c.subject }

func (c Caller) identity() upstream.Identity {
	return upstream.Identity{Caller: c.principal(), Session: c.session, Token: c.token}
}

// rules are the parts of a config that must be right for it to serve at all.
type rules struct {
	cfg      *config.Config
	auth     *identity.Authenticator
	defaults *policySet
	readOnly *policy.Layer // nil unless the whole gateway is
	profiles map[string]*profile
	// waited is set once a request has waited for the config's registries.
	waited atomic.Bool
}

// A profile is what one caller may use.
type profile struct {
	config.Caller
	name       string
	everywhere *policy.Layer
	// servers holds the rules by pattern, in the order of patterns.
	patterns []string
	servers  map[string]*policy.Layer
}

// A policySet is one policy block, compiled.
type policySet struct {
	config.Policy
	all   *policy.Layer
	kinds map[string]*policy.Layer
}

func compileRules(cfg *config.Config, readOnly bool) (r *rules, err error) {
	r = &rules{cfg: cfg, profiles: map[string]*profile{}}
	if r.auth, err = identity.New(cfg); err != nil {
		return nil, err
	}
	if r.defaults, err = compilePolicy("defaults.policy", policy.Default, cfg.Defaults.Policy); err != nil {
		return nil, err
	}
	if readOnly {
		if r.readOnly, err = policy.Compile("this gateway", policy.Default, config.Rules{ReadOnly: true}); err != nil {
			return nil, err
		}
	}
	callers := cfg.Callers
	if len(callers) == 0 {
		callers = map[string]config.Caller{localCaller: {}}
	}
	for name, caller := range callers {
		if r.profiles[name], err = compileProfile(name, caller); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func compileProfile(name string, c config.Caller) (p *profile, err error) {
	c.Kind = cmp.Or(c.Kind, "agent")
	p = &profile{Caller: c, name: name, patterns: slices.Sorted(maps.Keys(c.Servers)), servers: map[string]*policy.Layer{}}
	for pattern, rules := range c.Servers {
		if p.servers[pattern], err = policy.CompileForSome("callers."+name+".servers."+pattern, policy.CallerOnServer, rules); err != nil {
			return nil, err
		}
	}
	p.everywhere, err = policy.CompileForSome("callers."+name+".policy", policy.CallerEverywhere, c.Policy)
	return p, err
}

func compilePolicy(source string, reach policy.Reach, p config.Policy) (set *policySet, err error) {
	if p.EvalScore < 0 || p.EvalScore > 1 {
		return nil, fmt.Errorf("%s.eval_score: %v is not between 0 and 1", source, p.EvalScore)
	}
	set = &policySet{Policy: p, kinds: map[string]*policy.Layer{}}
	for kind, rules := range map[string]*config.Rules{"human": p.Kinds.Human, "service": p.Kinds.Service, "agent": p.Kinds.Agent} {
		if rules == nil {
			continue
		}
		if set.kinds[kind], err = policy.CompileForSome(source+".kinds."+kind, reach, *rules); err != nil {
			return nil, err
		}
	}
	set.all, err = policy.Compile(source, reach, p.Rules)
	return set, err
}

// parsePolicy reads a block from a server.json or an owner's edit.
func parsePolicy(source string, block []byte) (*policySet, error) {
	p, err := config.ParsePolicy(block)
	if err != nil {
		return nil, err
	}
	return compilePolicy(source, policy.Server, p)
}

func checkPolicy(block []byte) error {
	_, err := parsePolicy("policy", block)
	return err
}

// profileOf returns nil for a caller who gets nothing.
func (r *rules) profileOf(c Caller) *profile {
	if len(r.cfg.Callers) == 0 {
		return r.profiles[localCaller]
	}
	return r.profiles[cmp.Or(c.Name, localCaller)]
}

func (r *rules) callerNames() []string { return slices.Sorted(maps.Keys(r.profiles)) }

// Caller returns the caller with a name from the config. An empty name is "local".
func (g *Gateway) Caller(name string) (Caller, error) {
	if c := g.catalog(); name != "" && c.profiles[name] == nil {
		return Caller{}, fmt.Errorf("there is no caller %q in %s; its callers are %s", name, c.cfg.Path, strings.Join(c.callerNames(), ", "))
	}
	return Caller{Name: name}, nil
}

// Callers lists the names that [Gateway.Caller] takes.
func (g *Gateway) Callers() []string { return g.catalog().callerNames() }

// owns reports whether a registry name lies in one of the caller's namespaces.
func (p *profile) owns(name string) bool {
	namespace, _, _ := strings.Cut(name, "/")
	return p.Admin || slices.ContainsFunc(p.Namespaces, func(pattern string) bool {
		return policy.Match(pattern, namespace) || strings.Contains(pattern, "/") && policy.Match(pattern, name)
	})
}
