package omni

import (
	"context"
	"fmt"
	"slices"

	"omnimcp/omni/internal/policy"
	"omnimcp/omni/internal/schema"
	"omnimcp/upstream"
)

// Warnings describes what in the config as a whole is probably a mistake, such
// as a caller's rule that matches no server or no tool.
func (g *Gateway) Warnings(ctx context.Context) []string {
	c, _ := g.settled(ctx) // what is known will do
	warnings := slices.Clone(c.cfg.Warnings)
	var everyList []*upstream.List
	for _, s := range c.servers {
		if list := savedList(ctx, s); list != nil {
			everyList = append(everyList, list)
		}
	}
	if len(everyList) == len(c.usableAnywhere()) && everyList != nil {
		for _, layer := range c.defaults.layers() {
			warnings = append(warnings, layerWarnings(layer, everyList...)...)
		}
		for _, name := range c.callerNames() {
			warnings = append(warnings, layerWarnings(c.profiles[name].everywhere, everyList...)...)
		}
	}
	for _, name := range c.callerNames() {
		warnings = append(warnings, c.callerWarnings(ctx, c.profiles[name])...)
	}
	return slices.Compact(append(warnings, c.exposeWarnings(ctx)...))
}

func (c *catalog) usableAnywhere() []*server {
	return slices.DeleteFunc(slices.Clone(c.servers), func(s *server) bool { return s.up == nil })
}

func (c *catalog) callerWarnings(ctx context.Context, p *profile) (warnings []string) {
	for _, pattern := range p.patterns {
		layer := p.servers[pattern]
		var lists []*upstream.List
		for _, s := range c.servers {
			layers, _ := c.callerRules(p, s)
			if slices.Contains(layers, layer) {
				lists = append(lists, savedList(ctx, s))
			}
		}
		switch {
		case pattern == builtinName:
		case lists == nil:
			warnings = append(warnings, fmt.Sprintf("%s matches no server; check its spelling", layer.Source))
		case !slices.Contains(lists, nil):
			warnings = append(warnings, layerWarnings(layer, lists...)...)
		}
	}
	return warnings
}

// exposeWarnings gives a server whose tools are not known the benefit of the doubt.
func (c *catalog) exposeWarnings(ctx context.Context) (warnings []string) {
	for _, pattern := range c.cfg.Expose.Tools {
		mayMatch := func(s *server) bool {
			tools, named := c.exposePattern(pattern, s)
			if !named {
				return false
			}
			list := savedList(ctx, s)
			return list == nil || slices.ContainsFunc(list.Tools, func(t upstream.Tool) bool { return policy.Match(tools, t.Name) })
		}
		if !slices.ContainsFunc(c.servers, mayMatch) {
			warnings = append(warnings, fmt.Sprintf("expose.tools: %q matches no tool; write SERVER/TOOL, and check its spelling", pattern))
		}
	}
	return warnings
}

// ruleWarnings describes the server's own rules that match nothing in list.
func (s *server) ruleWarnings(list *upstream.List) (warnings []string) {
	for _, set := range s.policies[min(1, len(s.policies)):] { // the defaults need not match on every server
		for _, layer := range set.layers() {
			warnings = append(warnings, layerWarnings(layer, list)...)
		}
	}
	return warnings
}

func layerWarnings(layer *policy.Layer, lists ...*upstream.List) (warnings []string) {
	var names []string
	for _, list := range lists {
		for _, t := range list.Tools {
			names = append(names, t.Name)
			warnings = append(warnings, layer.UndeclaredPins(t.Name, func() []string { return schema.Parameters(t.InputSchema) })...)
		}
		if list.Resources {
			names = append(names, "list_resources", "read_resource")
		}
		if list.Prompts {
			names = append(names, "list_prompts", "get_prompt")
		}
	}
	return append(warnings, layer.Unmatched(names)...)
}
