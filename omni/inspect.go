package omni

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"omnimcp/omni/audit"
	"omnimcp/omni/internal/content"
	"omnimcp/upstream"
)

// ServerInfo is everything that an operator may want to know of one server.
type ServerInfo struct {
	Name        string `json:"server"`
	Description string `json:"description,omitempty"`
	// State is idle, starting, running, down, needs_login, disabled,
	// awaiting_review or misconfigured.
	State    string   `json:"state"`
	Error    string   `json:"error,omitempty"`
	Stderr   []string `json:"stderr,omitempty"`
	Protocol string   `json:"protocol,omitempty"`
	StartMS  int64    `json:"start_ms,omitempty"`
	// Tools is nil while they are not known. Held names those that await review.
	Tools []string `json:"tools"`
	Held  []string `json:"held,omitempty"`
	// DefinitionBytes is what its tools would take up if they were listed directly.
	DefinitionBytes int `json:"definition_bytes"`

	Entry      string  `json:"entry,omitempty"`
	Version    string  `json:"version,omitempty"`
	Deprecated bool    `json:"deprecated,omitempty"`
	Owner      string  `json:"owner,omitempty"`
	Tier       string  `json:"tier,omitempty"`
	EvalScore  float64 `json:"eval_score,omitempty"`
	// SLASuccessRate and SLAP95MS are what its owner promises.
	SLASuccessRate float64 `json:"sla_success_rate,omitempty"`
	SLAP95MS       int64   `json:"sla_p95_ms,omitempty"`

	Warnings []string       `json:"warnings,omitempty"`
	History  []HistoryEntry `json:"history,omitempty"`
}

// A HistoryEntry is one decision about a server.
type HistoryEntry struct {
	Revision int       `json:"revision"`
	Time     time.Time `json:"ts"`
	By       string    `json:"by"`
	Action   string    `json:"action"`
	Version  string    `json:"version,omitempty"`
}

// Servers describes every server from what is saved. It starts none.
func (g *Gateway) Servers(ctx context.Context) ([]ServerInfo, error) {
	c, err := g.settled(ctx)
	infos := []ServerInfo{}
	for _, s := range c.servers[:len(c.servers)-1] {
		infos = append(infos, g.describe(s, savedList(ctx, s)))
	}
	return infos, err
}

func savedList(ctx context.Context, s *server) *upstream.List {
	if s.up == nil {
		return nil
	}
	return s.up.Saved(ctx, Caller{}.identity())
}

// Server describes one server in full. With check, it starts the server and
// asks for its tools.
func (g *Gateway) Server(ctx context.Context, name string, check bool) (ServerInfo, error) {
	_, s, err := g.managed(ctx, name)
	if err != nil {
		return ServerInfo{}, err
	}
	list := savedList(ctx, s)
	if check && s.up != nil {
		list, _ = s.up.Current(ctx, Caller{}.identity(), 0) // its status says why not
	}
	info := g.describe(s, list)
	if list != nil {
		info.Warnings = append(s.ruleWarnings(list), scanList(list)...)
	}
	if s.entry != nil && !s.entry.Trusted {
		if blocks, _ := s.entry.Policies(); len(blocks) > 0 {
			info.Warnings = append(info.Warnings, "the policy in its server.json is ignored, because its source is not trusted")
		}
	}
	for _, r := range g.registry.Record(g.latestRecord(s)).Revisions() {
		info.History = append(info.History, HistoryEntry{r.Number, r.Time, r.By, r.Action, r.State.Version})
	}
	return info, nil
}

func (g *Gateway) describe(s *server, list *upstream.List) ServerInfo {
	info := ServerInfo{
		Name: s.name, Description: cmp.Or(s.description, s.title), State: s.off, Error: s.problem, Deprecated: s.deprecated(),
		Owner: s.standing.owner, Tier: s.standing.tier.String(), EvalScore: s.standing.score,
	}
	if sla := s.standing.sla; sla != nil {
		info.SLASuccessRate, info.SLAP95MS = sla.SuccessRate, sla.P95.Milliseconds()
	}
	if s.up != nil {
		status := s.up.Status()
		info.State, info.Error, info.Stderr = string(status.State), status.Error, status.Stderr
		info.Protocol, info.StartMS = status.Protocol, status.StartTime.Milliseconds()
	}
	if l := g.listing(s, list); l != nil {
		info.Tools, info.Held, info.Version = []string{}, l.held, list.Version
		info.DefinitionBytes = len(list.Instructions)
		for _, t := range l.tools {
			info.Tools = append(info.Tools, t.Name)
			info.DefinitionBytes += len(t.Name) + len(t.Description) + len(t.InputSchema) + len(t.OutputSchema) + len(t.Annotations)
		}
	}
	if s.entry != nil {
		info.Entry, info.Version = s.entry.Name, s.entry.Version
	}
	return info
}

// CanonicalName returns the name that replies and the audit have for a server,
// or name itself if there is no such server.
func (g *Gateway) CanonicalName(ctx context.Context, name string) string {
	if _, s, err := g.managed(ctx, name); err == nil {
		return s.name
	}
	return name
}

// ContextBytes is what a client's context holds for Omni itself.
func (g *Gateway) ContextBytes(caller Caller) int {
	c := g.catalog()
	return len(instructions) + len(content.JSON(g.fourTools(c, c.profileOf(caller))))
}

// A Verdict says what would become of a call.
type Verdict struct {
	// Decision is "allow" or "deny".
	Decision string `json:"decision"`
	Code     string `json:"code,omitempty"`
	Reason   string `json:"reason,omitempty"`
	Server   string `json:"server"`
	Effect   string `json:"effect,omitempty"`
	// Layers name the blocks of policy that apply, general ones first.
	Layers []string `json:"layers"`
	// Arguments are what the server would get, and Overridden what was pinned.
	Arguments      json.RawMessage `json:"arguments,omitempty"`
	Overridden     json.RawMessage `json:"overridden,omitempty"`
	Approval       string          `json:"approval_required_by,omitempty"`
	RateLimits     []string        `json:"rate_limits,omitempty"`
	RedactFields   []string        `json:"redact_fields,omitempty"`
	RedactPatterns []string        `json:"redact_patterns,omitempty"`
	MaxResultBytes int             `json:"max_result_bytes,omitempty"`
	Note           string          `json:"note,omitempty"`
}

// Check takes a call through the steps that decide on it. It starts no server,
// counts against no limit and leaves no event. claims stand in for an OIDC token's.
func (g *Gateway) Check(ctx context.Context, call Call, claims map[string]any) Verdict {
	call.Caller.claims = claims
	call.Caller.subject, _ = claims["sub"].(string)
	r := g.newRun(call)
	r.dry = true
	v := Verdict{Decision: audit.Allow, Layers: []string{}}
	for _, step := range r.decidingSteps() {
		if f := step(ctx); f != nil {
			v.Decision, v.Code, v.Reason = audit.Deny, f.code, f.text
			break
		}
	}
	v.Server, v.Effect = r.event.Server, r.event.Effect
	if r.terms == nil {
		return v
	}
	for _, layer := range r.access.stack {
		if !layer.Empty() {
			v.Layers = append(v.Layers, layer.Source)
		}
	}
	for _, rate := range r.terms.Rates {
		v.RateLimits = append(v.RateLimits, fmt.Sprintf("%s by %s", rate.Rate, rate.Source))
	}
	v.Arguments, v.Overridden = r.redactor.Record(r.args), r.redactor.Record(r.event.Overridden)
	v.Approval, v.RedactFields, v.RedactPatterns, v.MaxResultBytes = r.terms.Approval, r.terms.RedactFields, r.terms.RedactPatterns, r.terms.Budget.Result
	if r.tool.InputSchema == nil {
		v.Note = "the server's tools are not known yet, so the tool's schema and annotations were not used; omni doctor lists them"
	}
	return v
}

func (g *Gateway) countStates() map[string]int {
	counts := map[string]int{}
	for _, s := range g.catalog().servers {
		if s.up != nil {
			counts[string(s.up.State())]++
		} else if s.off != "" {
			counts[s.off]++
		}
	}
	return counts
}
