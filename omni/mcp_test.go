package omni_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"omnimcp/omni"
	"omnimcp/testdata/fakemcp"
)

// overEveryPairing runs a test for each transport, era of caller and era of upstream.
func overEveryPairing(t *testing.T, test func(t *testing.T, g gateway, journal string, dial func(*mcp.ClientOptions) client)) {
	for _, transport := range []string{"stdio", "http"} {
		for _, callerEra := range eras {
			for _, upstreamEra := range eras {
				t.Run(transport+"/"+callerEra+"/"+upstreamEra, func(t *testing.T) {
					t.Parallel()
					journal := filepath.Join(t.TempDir(), "journal")
					g := open(t, `mcpServers: {fake: {$1, sampling: true, forward_roots: true, policy: {redact_patterns: [email], require_approval: [cancel_trip]}}}`,
						fakemcp.Entry(fakemcp.Options{Legacy: upstreamEra == legacy, Journal: journal}))
					test(t, g, journal, func(opts *mcp.ClientOptions) client {
						if transport == "http" {
							return connect(t, overHTTP(g.serve(), ""), callerEra, opts)
						}
						return connect(t, g.stdio(), callerEra, opts)
					})
				})
			}
		}
	}
}

func TestProgressAndCancellationPassThrough(t *testing.T) {
	overEveryPairing(t, func(t *testing.T, g gateway, journal string, dial func(*mcp.ClientOptions) client) {
		reports := make(chan *mcp.ProgressNotificationParams, 3)
		c := dial(&mcp.ClientOptions{ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) { reports <- req.Params }})
		_, err := c.CallTool(t.Context(), &mcp.CallToolParams{
			Meta: mcp.Meta{"progressToken": "mine"}, Name: "invoke_tool",
			Arguments: json.RawMessage(`{"server":"fake","tool":"progress","arguments":{"n":3,"text":"mailing a@example.com"}}`),
		})
		require.NoError(t, err)
		require.Eventually(t, func() bool { return len(reports) == 3 }, patience, poll)
		first := <-reports
		assert.Equal(t, []any{"mine", 1.0, 3.0, "mailing [REDACTED]"}, []any{first.ProgressToken, first.Progress, first.Total, first.Message})

		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			assert.Eventually(t, func() bool { return fakemcp.ReadJournal(journal, "write") != nil }, patience, poll)
			cancel()
		}()
		_, err = c.CallTool(ctx, &mcp.CallToolParams{Name: "invoke_tool", Arguments: json.RawMessage(`{"server":"fake","tool":"write","arguments":{"id":"a","n":60000}}`)})
		require.ErrorIs(t, err, context.Canceled)
		require.Eventually(t, func() bool {
			return fakemcp.ReadJournal(journal, "cancelled") != nil && g.lastEvent().Outcome == "cancelled"
		}, patience, poll)
	})
}

func TestQuestionsReachTheCaller(t *testing.T) {
	overEveryPairing(t, func(t *testing.T, g gateway, _ string, dial func(*mcp.ClientOptions) client) {
		var asked, action atomic.Value
		action.Store("accept")
		c := dial(&mcp.ClientOptions{
			ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				asked.Store(req.Params.Message)
				return &mcp.ElicitResult{Action: action.Load().(string), Content: map[string]any{"colour": "red"}}, nil
			},
			CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
				return &mcp.CreateMessageResult{Role: "assistant", Model: "m", Content: &mcp.TextContent{Text: "hello"}}, nil
			},
		})
		assert.Equal(t, "accept red;accept red;", c.text("invoke_tool", `{"server":"fake","tool":"ask","arguments":{"n":2}}`))
		assert.Equal(t, "[fake] Which colour?", asked.Load())
		events := g.events()
		require.Len(t, events, 3, "each round is a call")
		assert.Equal(t, events[0].ID, events[2].ParentID)
		assert.Contains(t, c.text("invoke_tool", `{"server":"fake","tool":"sample"}`), "hello")
		assert.Contains(t, c.text("invoke_tool", `{"server":"fake","tool":"roots"}`), "roots")

		const cancelTrip = `{"server":"fake","tool":"cancel_trip","arguments":{"id":"t-1"}}`
		assert.JSONEq(t, `{"id":"t-1"}`, c.text("invoke_tool", cancelTrip))
		assert.Regexp(t, `(?s)^\[omni\].*cancel_trip.*t-1`, asked.Load())
		assert.Equal(t, "local", g.lastEvent().ApprovedBy)
		action.Store("decline")
		assert.Regexp(t, "^denied: ", c.text("invoke_tool", cancelTrip))
	})
}

func TestRequestStateIsBoundToItsCallerAndCall(t *testing.T) {
	t.Parallel()
	const text = `{mcpServers: {fake: {url: "$1", policy: {denied_tools: [$2]}}}, callers: {a: {}, b: {}}}`
	url := fakemcp.New(fakemcp.Options{}).Serve(t)
	g := open(t, text, url, "")
	round := func(caller, args, state string) *mcp.CallToolResult {
		c := connect(t, g.as(caller).stdio(), modern, &mcp.ClientOptions{
			MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true}, Capabilities: &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{}},
		})
		result, err := c.CallTool(t.Context(), &mcp.CallToolParams{
			Name: "invoke_tool", Arguments: json.RawMessage(`{"server":"fake","tool":"ask","arguments":` + args + `}`),
			RequestState: state, InputResponses: mcp.InputResponseMap{"q": &mcp.ElicitResult{Action: "accept"}},
		})
		require.NoError(t, err)
		return result
	}
	state, later := round("a", `{}`, "").RequestState, round("a", `{}`, "").RequestState
	require.NotEmpty(t, state)
	for _, wrong := range [][3]string{{"b", `{}`, state}, {"a", `{"n":1}`, state}, {"a", `{}`, "AAAA" + state[4:]}} {
		assert.Contains(t, encode(round(wrong[0], wrong[1], wrong[2]).Content), "invalid_arguments: requestState")
	}
	assert.Contains(t, encode(round("a", `{}`, state).Content), "accept")
	assert.Contains(t, encode(round("a", `{}`, state).Content), "used already")
	require.NoError(t, g.Reload(parse(t, text, url, "ask")))
	assert.Contains(t, encode(round("a", `{}`, later).Content), "denied: ")
}

func TestTheFourToolsTakeWhatSmallModelsSend(t *testing.T) {
	t.Parallel()
	g, _ := openFake(t, "")
	c := connect(t, g.stdio(), legacy, nil)
	assert.Len(t, decode[found](t, c.text("discover_tools", `{"query":"return","limit":"2","server":null}`)).Tools, 2)
	assert.JSONEq(t, `{"a":1}`, c.text("invoke_tool", `{"server":"fake","tool":"echo","arguments":"{\"a\":1,\"b\":2}","fields":"a"}`))
	assert.Regexp(t, `^invalid_arguments: "id".*inside "arguments"`, c.text("invoke_tool", `{"server":"fake","tool":"get_rider","id":"1"}`))
	assert.Regexp(t, `^invalid_arguments: tool is missing`, c.text("get_tool_schema", `{"server":"fake"}`))
	_, err := c.CallTool(t.Context(), &mcp.CallToolParams{Name: "get_rider"})
	require.ErrorContains(t, err, "invoke_tool")
	assert.Nil(t, c.result("invoke_tool", `{"server":"fake","tool":"raw","arguments":{"result":{"content":[],"structuredContent":[1]}}}`).StructuredContent,
		"a legacy client takes only an object there")
}

func TestClientsHearOfNewServers(t *testing.T) {
	t.Parallel()
	for _, era := range eras {
		g := open(t, `mcpServers: {first: {command: unused}}`)
		var told atomic.Bool
		c := connect(t, g.stdio(), era, &mcp.ClientOptions{ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { told.Store(true) }})
		_, err := c.ListTools(t.Context(), nil)
		require.NoError(t, err)
		require.NoError(t, g.Reload(parse(t, `mcpServers: {second: {command: unused}}`)))
		require.Eventually(t, told.Load, patience, poll, era)
	}
}

func TestWebPagesAndOversizedRequestsAreRefused(t *testing.T) {
	t.Parallel()
	g := open(t, `http: {allowed_origins: ["https://app.example.com"], allowed_hosts: [omni.example.com]}`)
	url := g.serve()
	const initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"a","version":"1"}}}`
	for _, c := range []struct {
		header, value, body string
		want                int
	}{
		{"Origin", url, initialize, 200}, {"Origin", "https://app.example.com", initialize, 200}, {"Origin", "https://evil.example.com", initialize, 403},
		{"Origin", "null", initialize, 403}, {"Host", "omni.example.com", initialize, 200}, {"Host", "evil.example.com", initialize, 403},
		{"Origin", url, strings.Repeat("[", 100_000), 400}, {"Expect", "100-continue", strings.Repeat(" ", 17<<20), 413},
	} {
		status, _, _ := send(t, http.MethodPost, url+"/mcp", c.body, c.header, c.value, "Content-Type", "application/json", "Accept", "application/json, text/event-stream")
		assert.Equal(t, c.want, status, c.value)
	}
	_, err := g.Listen("0.0.0.0:0")
	require.ErrorContains(t, err, "without authentication")
}

func TestTracesAndMetrics(t *testing.T) {
	t.Parallel()
	const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
	var exported atomic.Value
	collector := fakemcp.Listen(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		exported.Store(r.URL.Path + string(body))
	}))
	t.Run("serving", func(t *testing.T) {
		g := openWith(t, omni.Options{Config: parse(t, `{mcpServers: {fake: {url: "$1"}}, telemetry: {otlp_endpoint: "$2"}}`, fakemcp.New(fakemcp.Options{}).Serve(t), collector.URL)})
		url := g.serve()
		result, err := connect(t, overHTTP(url, ""), modern, nil).CallTool(t.Context(), &mcp.CallToolParams{
			Meta: mcp.Meta{"traceparent": "00-" + traceID + "-00f067aa0ba902b7-01"}, Name: "invoke_tool",
			Arguments: json.RawMessage(`{"server":"fake","tool":"meta","arguments":{"name":"traceparent"}}`),
		})
		require.NoError(t, err)
		assert.Contains(t, encode(result.Content), traceID)
		assert.NotContains(t, encode(result.Content), "00f067aa0ba902b7", "the upstream's parent is our span")
		assert.Contains(t, result.Meta["traceparent"], traceID)
		assert.Equal(t, traceID, g.lastEvent().TraceID)

		g.call("made-up-server", "made-up-tool", "")
		_, _, metrics := send(t, http.MethodGet, url+"/metrics", "")
		assert.Regexp(t, `omni_calls_total\{.*outcome="ok".*server="fake".*\} 1`, metrics)
		assert.NotContains(t, metrics, "made-up")
	})
	assert.Regexp(t, "(?s)^/v1/traces.*fake", exported.Load())
}
