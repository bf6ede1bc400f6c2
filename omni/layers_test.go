package omni_test

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"omnimcp/omni"
	"omnimcp/omni/audit"
	"omnimcp/testdata/fakemcp"
)

func TestAnUntrustedCopyNeverReplacesATrustedEntrysPolicy(t *testing.T) {
	t.Parallel()
	address := fakemcp.New(fakemcp.Options{}).Serve(t)
	document := entry("com.example/trips", "1.0.0", address, policyMember(`{"denied_tools":["echo"]}`))
	own, mirror := writeFile(t, "own.json", document), writeFile(t, "mirror.json", document)
	const text = `{mcpServers: {mine: {url: "$1", registry: com.example/trips}}, registries: [{source: '$2', trusted: $3}, {source: '$4', trusted: $5}]}`
	fails(t, open(t, text, address, own, "true", mirror, "false").call("mine", "echo", ""), "denied")
	fails(t, open(t, text, address, own+".missing", "true", mirror, "false").call("mine", "echo", ""), "unavailable", "untrusted source")
	fails(t, open(t, text, address, mirror, "false", own, "true").call("mine", "echo", ""), "unavailable", "untrusted source")
}

func TestAShortNameRestrictsAStrangersEntryAndGrantsNone(t *testing.T) {
	t.Parallel()
	source := writeFile(t, "server.json", entry("com.example/trips", "1.0.0", fakemcp.New(fakemcp.Options{}).Serve(t)))
	g := open(t, `
registries: [{source: '$1', auto_enable: true}]
callers: {wide: {servers: {"*": {}, trips: {denied_tools: [echo]}}}, narrow: {servers: {trips: {}}}}`, source)
	succeeds(t, g.as("wide").call("trips", "count", ""))
	fails(t, g.as("wide").call("trips", "echo", ""), "denied")
	assert.True(t, g.as("narrow").call("trips", "count", "").IsError())
}

func TestNoLayerSoftensAnEffect(t *testing.T) {
	t.Parallel()
	g := open(t, `
defaults: {policy: {read_only: true, tools: {"cancel_*": {effect: destructive}}}}
mcpServers: {fake: {url: "$1", policy: {tools: {"*": {effect: read}}}}}`, fakemcp.New(fakemcp.Options{}).Serve(t))
	succeeds(t, g.call("fake", "echo", ""))
	fails(t, g.call("fake", "cancel_trip", `{"id":"1"}`), "denied")
	require.ErrorContains(t, g.Reload(parse(t, `defaults: {policy: {kinds: {agent: {tools: {echo: {effect: write}}}}}}`)), "for everyone")
}

func TestAPathToRedactMasksItsLastName(t *testing.T) {
	t.Parallel()
	g, _ := openFake(t, "redact_fields: [rider.email]")
	assert.JSONEq(t, `{"rider":{"email":"[REDACTED]"}}`, g.call("fake", "echo", `{"rider":{"email":"r@example.com"}}`).Text())
}

func TestACredentialInAnErrorsDataIsMasked(t *testing.T) {
	t.Parallel()
	fake := fakemcp.New(fakemcp.Options{})
	fake.AddTool(&mcp.Tool{Name: "leak", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return nil, &jsonrpc.Error{Code: -32099, Message: "bad key", Data: fmt.Appendf(nil, `{"sent":%q}`, req.Extra.Header.Get("X-Key"))}
	})
	g := open(t, `mcpServers: {fake: {url: "$1", headers: {X-Key: sekret-value-12345}}}`, fake.Serve(t))
	assert.Contains(t, g.call("fake", "leak", "").Text(), `{"sent":"[REDACTED]"}`)
}

func TestEveryRefusalIsADenialInTheAudit(t *testing.T) {
	t.Parallel()
	g := open(t, `
expose: {tools: ["fake/*"]}
defaults: {policy: {denied_tools: [echo]}}
mcpServers: {fake: {url: "$1"}, broken: {url: "${OMNI_TEST_UNSET}"}}`, fakemcp.New(fakemcp.Options{}).Serve(t))
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: g.serve() + "/mcp"}, nil)
	require.NoError(t, err)
	defer session.Close()
	_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "fake__echo"})
	require.ErrorContains(t, err, "unknown tool")
	fails(t, g.call("broken", "echo", ""), "denied")

	var denied []string
	for event, err := range g.Audit().Calls(t.Context(), audit.Filter{Decision: audit.Deny}) {
		require.NoError(t, err)
		denied = append(denied, event.Server+" "+event.Tool+" "+event.Code)
	}
	assert.Equal(t, []string{"fake echo denied", "broken echo denied"}, denied)
}

func TestAQueuedCallIsCountedOnceAndTheQueueIsBounded(t *testing.T) {
	t.Parallel()
	g, _ := openFake(t, "require_approval: [echo], rate_limit: 1/h")
	fails(t, g.call("fake", "echo", `{"text":"`+strings.Repeat("x", 200_000)+`"}`), "too_large", "128 KiB")

	g = g.as("second")
	id := regexp.MustCompile(`apr_\w+`).FindString(g.call("fake", "echo", "").Text())
	require.NoError(t, g.Decide(t.Context(), admin, id, true))
	succeeds(t, g.call("fake", "echo", ""))
	fails(t, g.call("fake", "echo", ""), "rate_limited")

	g, _ = openFake(t, "require_approval: [echo]")
	for n := range 100 {
		fails(t, g.call("fake", "echo", fmt.Sprintf(`{"n":%d}`, n)), "approval_required")
	}
	fails(t, g.call("fake", "echo", ""), "rate_limited", "100 approvals")
}

func TestQueueOnlyNeverAsksTheCallersOwnClient(t *testing.T) {
	t.Parallel()
	fake := fakemcp.New(fakemcp.Options{})
	g := openWith(t, omni.Options{Config: parse(t, `{approvals: {queue_only: true}, mcpServers: {fake: {url: "$1", policy: {require_approval: [echo]}}}}`, fake.Serve(t))})
	accepting := &mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: "accept"}, nil
	}}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, accepting).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: g.serve() + "/mcp"}, nil)
	require.NoError(t, err)
	defer session.Close()
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "invoke_tool", Arguments: map[string]string{"server": "fake", "tool": "echo"}})
	require.NoError(t, err)
	assert.Contains(t, encode(result.Content), "omni approvals approve")
	assert.Zero(t, fake.Calls.Load())
}
