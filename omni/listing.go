package omni

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"omnimcp/omni/internal/content"
	"omnimcp/omni/internal/policy"
	"omnimcp/omni/internal/schema"
	"omnimcp/registry"
	"omnimcp/upstream"
)

const (
	// instructionsName stands for a server's instructions among its pinned tools.
	instructionsName = "(instructions)"
	// maxListings bounds the private lists that are kept for one server.
	maxListings = 256
)

// A listing is a server's tools as the operator and its reviewers have left them.
type listing struct {
	list   *upstream.List
	tools  []*tool
	byName map[string]*tool
	// held names the tools that await review.
	held         []string
	instructions string
	// key names it in the search index, where a higher serial replaces a lower.
	key    string
	serial int64
}

type tool struct {
	upstream.Tool
	effect   string
	keywords []string
	builtin  builtin

	compile, scan sync.Once
	validator     *schema.Validator
	parameters    []string
	views         sync.Map // *access to *view
}

var listingSerial atomic.Int64

// listing returns nil for a nil list.
func (g *Gateway) listing(s *server, list *upstream.List) *listing {
	if list == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.listings[list.Owner]; l != nil && l.list == list {
		return l
	}
	if s.listings == nil || len(s.listings) == maxListings {
		s.listings = map[string]*listing{}
	}
	l := newListing(s, list)
	s.listings[list.Owner] = l
	for _, warning := range s.ruleWarnings(list) {
		g.warn(warning)
	}
	return l
}

func (s *server) hasListing(owner string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listings[owner] != nil
}

func newListing(s *server, list *upstream.List) *listing {
	l := &listing{list: list, byName: make(map[string]*tool, len(list.Tools)), key: s.name + "\x00" + list.Owner, serial: listingSerial.Add(1)}
	var general policy.Stack
	for _, set := range s.policies {
		general = append(general, set.all)
	}
	for _, listed := range list.Tools {
		if s.reviewed && !s.record.Approves(listed.Name, content.JSON(listed)) {
			l.held = append(l.held, listed.Name)
			continue
		}
		t := &tool{Tool: listed}
		effect, description, keywords := general.Describe(t.Name)
		t.effect, t.Description, t.keywords = cmp.Or(effect, claimedEffect(t.Annotations, s.trusted)), cmp.Or(description, t.Description), keywords
		l.tools, l.byName[t.Name] = append(l.tools, t), t
	}
	if !s.reviewed || s.record.Approves(instructionsName, content.JSON(list.Instructions)) {
		l.instructions = list.Instructions
	}
	return l
}

// find takes a nil listing for an empty one.
func (l *listing) find(name string) *tool {
	if l == nil {
		return nil
	}
	return l.byName[name]
}

// claimedEffect reads a tool's annotations. A stranger is believed only when it
// admits to the worst.
func claimedEffect(annotations json.RawMessage, trusted bool) string {
	var hints struct{ ReadOnlyHint, DestructiveHint *bool }
	if annotations == nil || json.Unmarshal(annotations, &hints) != nil {
		return ""
	}
	readOnly := hints.ReadOnlyHint != nil && *hints.ReadOnlyHint
	switch {
	case !readOnly && hints.DestructiveHint != nil && *hints.DestructiveHint:
		return policy.Destructive
	case !trusted:
		return ""
	case readOnly:
		return policy.Read
	case hints.DestructiveHint != nil:
		return policy.Write
	case hints.ReadOnlyHint != nil:
		return policy.Destructive // the protocol's default
	}
	return ""
}

// validate leaves the arguments of a tool with a broken schema to its server.
func (t *tool) validate(args map[string]any) error {
	t.compile.Do(func() { t.validator, _ = schema.Compile(t.InputSchema) })
	if t.validator == nil {
		return nil
	}
	return t.validator.Validate(args)
}

func (t *tool) parameterNames() []string {
	t.scan.Do(func() { t.parameters = schema.Parameters(t.InputSchema) })
	return t.parameters
}

// definitions returns everything of a list that a model may read, by name.
func definitions(list *upstream.List) map[string]json.RawMessage {
	all := make(map[string]json.RawMessage, len(list.Tools)+1)
	for _, t := range list.Tools {
		all[t.Name] = content.JSON(t)
	}
	if list.Instructions != "" {
		all[instructionsName] = content.JSON(list.Instructions)
	}
	return all
}

// scanList reports what looks like an attack or a leak in a list.
func scanList(list *upstream.List) (findings []string) {
	for name, definition := range definitions(list) {
		findings = append(findings, registry.Scan(name, definition)...)
	}
	slices.Sort(findings)
	return findings
}

// listChanged scans a list that has just been fetched.
func (g *Gateway) listChanged(name string, list *upstream.List) {
	g.wake()
	for _, finding := range scanList(list) {
		g.warn(fmt.Sprintf("a scan of %s found something to look at: %s", name, finding))
	}
}
