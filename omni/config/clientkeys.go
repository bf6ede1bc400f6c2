package config

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"omnimcp/omni/config/internal/tree"
)

// The keys that well-known clients write in a server's entry.
var (
	allowKeys = []string{"includeTools", "enabled_tools", "enabledTools", "allowedTools"}
	denyKeys  = []string{"excludeTools", "disabled_tools", "disabledTools"}

	renamedKeys = map[string]string{
		"serverUrl": "url", "httpUrl": "url", "transport": "type", "transportType": "type",
		"http_headers": "headers", "auth": "oauth",
	}
	// ignoredKeys concern the client's own prompts and display.
	ignoredKeys = []string{
		"alwaysAllow", "alwaysLoad", "autoApprove", "dev", "gallery", "icon", "name", "required",
		"sandbox", "source", "supports_parallel_tool_calls", "trust", "version", "watchPaths",
	}
	// unsupportedKeys confine a server or sign in to it in ways that Omni does not
	// have. Each maps to the value with which it does nothing.
	unsupportedKeys = map[string]string{
		"sandboxEnabled": "false", "headersHelper": "", "authProviderType": "dynamic_discovery",
		"targetAudience": "", "targetServiceAccount": "", "experimental_environment": "local",
	}
	// timeoutKeys hold a bare number in a unit that their name gives.
	timeoutKeys = map[string]struct{ key, unit string }{
		"startup_timeout_sec": {"start_timeout", "s"},
		"startup_timeout_ms":  {"start_timeout", "ms"},
		"tool_timeout_sec":    {"timeout", "s"},
	}
	transportNames = map[string]string{
		"local": "stdio", "streamable-http": "http", "streamablehttp": "http", "streamable_http": "http", "remote": "http",
	}
	renamedOAuthKeys = map[string]string{
		"clientId": "client_id", "CLIENT_ID": "client_id", "clientSecret": "client_secret", "CLIENT_SECRET": "client_secret",
		"callbackPort": "callback_port",
	}
	// ignoredOAuthKeys hold what Omni discovers from the server.
	ignoredOAuthKeys = []string{"enabled", "authorizationUrl", "tokenUrl", "authServerMetadataUrl"}
)

func restrictingKeys() []string { return slices.Concat(allowKeys, denyKeys) }

// translateServer rewrites an entry in Omni's own keys.
func (d *decoder) translateServer(entry *tree.Node, p place) {
	if entry.Kind != tree.Map {
		return
	}
	d.translateTimeout(entry, p)
	for _, member := range slices.Clone(entry.Children) {
		d.translateKey(entry, member, p)
	}
	if kind := entry.Get("type"); kind != nil {
		kind.Text = strings.ToLower(kind.Text)
		if name, ok := transportNames[kind.Text]; ok {
			kind.Text = name
		}
	}
	if oauth := entry.Get("oauth"); oauth != nil {
		d.translateOAuth(oauth, p.at("oauth"))
	}
}

func (d *decoder) translateKey(entry, n *tree.Node, p place) {
	key := n.Key
	inert, unsupported := unsupportedKeys[key]
	timeout, isTimeout := timeoutKeys[key]
	switch {
	case slices.Contains(allowKeys, key), key == "tools" && n.Kind != tree.Map:
		d.put(d.section(entry, "policy", p), "allowed_tools", entry.Take(key), p)
	case key == "version" && entry.Get("registry") != nil:
	case slices.Contains(denyKeys, key):
		d.extend(entry, "denied_tools", entry.Take(key), p)
	case slices.Contains(ignoredKeys, key), isComment(n),
		n.Kind == tree.Null && slices.Contains([]string{"command", "args", "env", "cwd", "url", "headers", "description"}, key):
		entry.Take(key)
	case unsupported:
		if entry.Take(key); n.Text != inert || len(n.Children) > 0 {
			d.fail(n, p, "Omni cannot honour %s: leave this server in its client, or remove the key", key)
		}
	case renamedKeys[key] != "":
		d.put(entry, renamedKeys[key], entry.Take(key), p)
	case isTimeout:
		n.Kind, n.Text = tree.String, n.Text+timeout.unit
		d.put(entry, timeout.key, entry.Take(key), p)
	case key == "enabled":
		if on, ok := entry.Take(key).Bool(); !ok {
			d.fail(n, p.at(key), "expected true or false")
		} else if !on {
			switchOff(entry)
		}
	default:
		d.translateCodexKey(entry, n, p)
	}
}

// translateCodexKey covers the keys with which Codex names variables and asks for approval.
func (d *decoder) translateCodexKey(entry, n *tree.Node, p place) {
	key := n.Key
	switch key {
	case "bearer_token_env_var":
		d.put(d.section(entry, "headers", p), "Authorization", textAt(n.Line, "Bearer ${"+n.Text+"}"), p)
	case "env_http_headers":
		for _, header := range n.Children {
			d.put(d.section(entry, "headers", p), header.Key, textAt(n.Line, "${"+header.Text+":-}"), p)
		}
	case "env_vars":
		for _, item := range n.Children {
			if name := item.Get("name"); name != nil {
				item = name
			}
			if env := d.section(entry, "env", p); env.Get(item.Text) == nil {
				d.put(env, item.Text, textAt(n.Line, "${"+item.Text+":-}"), p)
			}
		}
	case "scopes":
		d.put(d.section(entry, "oauth", p), "scopes", entry.Take(key), p)
	case "oauth_resource": // Omni asks for the server's own address
	case "default_tools_approval_mode":
		if n.Text == "prompt" {
			d.extend(entry, "require_approval", listOf(n.Line, "*"), p)
		}
	case "tools":
		for _, tool := range n.Children {
			mode := tool.Get("approval_mode")
			if mode == nil || len(tool.Children) > 1 {
				return // these are Omni's rules, outside policy, and so an unknown key
			}
			if mode.Text == "prompt" {
				d.extend(entry, "require_approval", listOf(n.Line, tool.Key), p)
			}
		}
	default:
		return
	}
	entry.Take(key)
}

// translateTimeout gives a unit to a bare number: Gemini CLI and Claude Code
// mean milliseconds, and Cline and Roo Code, known by their approval lists, seconds.
func (d *decoder) translateTimeout(entry *tree.Node, p place) {
	n := entry.Get("timeout")
	if n == nil || !tree.IsJSONNumber(n.Text) {
		return
	}
	unit := "ms"
	count, _ := strconv.ParseFloat(n.Text, 64)
	hasApprovals := entry.Get("autoApprove") != nil || entry.Get("alwaysAllow") != nil
	if !d.file.isGemini() && (count < 1000 || count <= 3600 && hasApprovals) {
		unit = "s"
	}
	if timeout, err := time.ParseDuration(n.Text + unit); err == nil {
		n.Kind, n.Text = tree.String, timeout.String()
		if !d.file.isGemini() && timeout > 0 {
			d.warn(n, p.at("timeout"), "a bare number was read as %s: write its unit to be sure", timeout)
		}
	}
}

func (d *decoder) translateOAuth(oauth *tree.Node, p place) {
	for _, n := range slices.Clone(oauth.Children) {
		switch {
		case slices.Contains(ignoredOAuthKeys, n.Key):
			oauth.Take(n.Key)
		case renamedOAuthKeys[n.Key] != "":
			d.put(oauth, renamedOAuthKeys[n.Key], oauth.Take(n.Key), p)
		case n.Key == "scopes" && n.Kind == tree.String:
			n.Kind, n.Children = tree.List, listOf(n.Line, strings.Fields(n.Text)...).Children
		case n.Key == "redirectUri":
			oauth.Take(n.Key)
			if u, err := url.Parse(n.Text); err == nil && u.Port() != "" {
				d.put(oauth, "callback_port", &tree.Node{Kind: tree.Number, Line: n.Line, Text: u.Port()}, p)
			}
		}
	}
}

// put adds n to a map under key, unless that says the same thing twice.
func (d *decoder) put(parent *tree.Node, key string, n *tree.Node, p place) {
	if n == nil {
		return
	}
	switch other := parent.Get(key); {
	case other == nil:
		n.Key = key
		parent.Children = append(parent.Children, n)
	case other.Kind == tree.Map && n.Kind == tree.Map:
		for _, member := range n.Children {
			d.put(other, member.Key, member, p)
		}
	case other.Text != n.Text || n.Kind != tree.String:
		d.fail(n, p, "%s is set twice, here and on line %d: keep one of them", tree.Label(key), other.Line)
	}
}

// section returns the map under key, which it creates if need be.
func (d *decoder) section(entry *tree.Node, key string, p place) *tree.Node {
	d.put(entry, key, missing(entry, key, tree.Map), p)
	n := entry.Get(key)
	if n.Kind == tree.Null {
		n.Kind = tree.Map
	}
	return n
}

// extend adds to one of the policy's lists.
func (d *decoder) extend(entry *tree.Node, key string, list *tree.Node, p place) {
	if list.Kind == tree.Null || !d.expect(tree.List, list, p.at(list.Key)) || len(list.Children) == 0 {
		return
	}
	policy := d.section(entry, "policy", p)
	d.put(policy, key, missing(policy, key, tree.List), p)
	if own := policy.Get(key); own != nil {
		own.Children = append(own.Children, list.Children...)
	}
}

// missing returns an empty node if parent has none under key.
func missing(parent *tree.Node, key string, kind tree.Kind) *tree.Node {
	if parent.Get(key) != nil {
		return nil
	}
	return &tree.Node{Kind: kind, Line: parent.Line}
}

func switchOff(entry *tree.Node) {
	if entry.Kind == tree.Map {
		entry.Take("disabled")
		entry.Children = append(entry.Children, &tree.Node{Kind: tree.Bool, Line: entry.Line, Key: "disabled", Text: "true"})
	}
}

func textAt(line int, text string) *tree.Node {
	return &tree.Node{Kind: tree.String, Line: line, Text: text}
}

func listOf(line int, texts ...string) *tree.Node {
	list := &tree.Node{Kind: tree.List, Line: line}
	for _, text := range texts {
		list.Children = append(list.Children, textAt(line, text))
	}
	return list
}
