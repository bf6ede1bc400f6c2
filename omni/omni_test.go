package omni_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"omnimcp/omni"
	"omnimcp/omni/audit"
	"omnimcp/omni/config"
	"omnimcp/testdata/fakemcp"
)

const (
	patience = 20 * time.Second
	poll     = 10 * time.Millisecond

	modern, legacy = "2026-07-28", "2025-11-25"
)

var (
	eras  = []string{modern, legacy}
	admin = omni.Admin{Name: "operator"}
)

func TestMain(m *testing.M) {
	fakemcp.RunIfChild()
	omni.RunHelpers()
	os.Exit(m.Run())
}

// A gateway is the real one, with what a test needs at hand.
type gateway struct {
	*omni.Gateway
	t      *testing.T
	caller omni.Caller
}

// parse reads a config in which each $N stands for the Nth value.
func parse(t *testing.T, text string, values ...string) *config.Config {
	t.Helper()
	for i, value := range values {
		text = strings.ReplaceAll(text, "$"+string(rune('1'+i)), value)
	}
	cfg, err := config.Parse(filepath.Join(t.TempDir(), "config.yaml"), []byte(text))
	require.NoError(t, err)
	return cfg
}

func open(t *testing.T, text string, values ...string) gateway {
	t.Helper()
	return openWith(t, omni.Options{Config: parse(t, text, values...)})
}

func openWith(t *testing.T, opts omni.Options) gateway {
	t.Helper()
	if opts.HostNATS = true; opts.DataDir == "" {
		opts.DataDir = t.TempDir()
	}
	g, err := omni.Open(opts)
	require.NoError(t, err)
	t.Cleanup(g.Close)
	return gateway{Gateway: g, t: t}
}

// openFake opens a gateway with one server, "fake", under the given policy.
func openFake(t *testing.T, policy string) (gateway, *fakemcp.Server) {
	t.Helper()
	fake := fakemcp.New(fakemcp.Options{})
	return open(t, `mcpServers: {fake: {url: "$1", policy: {$2}}}`, fake.Serve(t), policy), fake
}

func (g gateway) as(name string) gateway {
	g.caller = omni.Caller{Name: name}
	return g
}

func (g gateway) invoke(call omni.Call) *omni.Reply {
	call.Caller = g.caller
	return g.Invoke(g.t.Context(), call)
}

func (g gateway) call(server, tool, args string) *omni.Reply {
	return g.invoke(omni.Call{Server: server, Tool: tool, Arguments: json.RawMessage(args)})
}

func (g gateway) jq(server, tool, args, filter string) *omni.Reply {
	return g.invoke(omni.Call{Server: server, Tool: tool, Arguments: json.RawMessage(args), JQ: filter})
}

type found struct {
	Servers []struct {
		Server, Status, Tier string
		Tools                int
	}
	Tools      []struct{ Server, Tool, Signature, Description, Effect string }
	NextCursor string `json:"next_cursor"`
	Note       string
}

func (f found) names() (names []string) {
	for _, hit := range f.Tools {
		names = append(names, hit.Server+"/"+hit.Tool)
	}
	for _, hit := range f.Servers {
		names = append(names, hit.Server)
	}
	return names
}

func (g gateway) search(text string) found { return g.tools(omni.Query{Text: text}) }

func (g gateway) tools(q omni.Query) found {
	return decode[found](g.t, g.DiscoverTools(g.t.Context(), g.caller, q).Text())
}

func (g gateway) servers(text string) found {
	return decode[found](g.t, g.DiscoverServers(g.t.Context(), g.caller, omni.Query{Text: text}).Text())
}

func (g gateway) schema(server, tool string) *omni.Reply {
	return g.ToolSchema(g.t.Context(), g.caller, server, tool)
}

func (g gateway) events() (events []audit.Record) {
	for record, err := range g.Audit().Calls(g.t.Context(), audit.Filter{}) {
		require.NoError(g.t, err)
		events = append(events, *record)
	}
	return events
}

func (g gateway) lastEvent() audit.Record {
	events := g.events()
	require.NotEmpty(g.t, events)
	return events[len(events)-1]
}

// serve listens on loopback until the test ends, and returns the base URL.
func (g gateway) serve() string {
	listener, err := g.Listen("127.0.0.1:0")
	require.NoError(g.t, err)
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- g.ServeOn(ctx, listener, g.caller, nil) }()
	g.t.Cleanup(func() { stop(); assert.NoError(g.t, <-ended) })
	return listener.URL
}

// stdio serves one client through pipes.
func (g gateway) stdio() mcp.Transport {
	requests, toServer := io.Pipe()
	fromServer, replies := io.Pipe()
	go func() { _ = g.Serve(g.t.Context(), g.caller, requests, replies) }()
	return &mcp.IOTransport{Reader: fromServer, Writer: toServer}
}

type bearer string

func (token bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	if token != "" {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+string(token))
	}
	return http.DefaultTransport.RoundTrip(req)
}

func overHTTP(url, token string) mcp.Transport {
	return &mcp.StreamableClientTransport{Endpoint: url + "/mcp", HTTPClient: &http.Client{Transport: bearer(token)}}
}

type client struct {
	*mcp.ClientSession
	t *testing.T
}

func connect(t *testing.T, transport mcp.Transport, era string, opts *mcp.ClientOptions) client {
	t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, opts).Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: era})
	require.NoError(t, err)
	require.Equal(t, era, session.InitializeResult().ProtocolVersion)
	t.Cleanup(func() { session.Close() })
	return client{session, t}
}

func (c client) result(tool, args string) *mcp.CallToolResult {
	c.t.Helper()
	result, err := c.CallTool(c.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(args)})
	require.NoError(c.t, err)
	return result
}

func (c client) text(tool, args string) string {
	c.t.Helper()
	return c.result(tool, args).Content[0].(*mcp.TextContent).Text
}

// send makes a plain HTTP request. Headers are pairs of a name and a value.
func send(t *testing.T, method, url, body string, headers ...string) (int, http.Header, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return resp.StatusCode, resp.Header, string(answer)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

func encode(value any) string {
	if reply, ok := value.(*omni.Reply); ok {
		data, _ := reply.MarshalJSON()
		return string(data)
	}
	data, _ := json.Marshal(value)
	return string(data)
}

func succeeds(t *testing.T, reply *omni.Reply) string {
	t.Helper()
	require.False(t, reply.IsError(), reply.Text())
	return reply.Text()
}

// fails checks for a failure with a code, whose text has each of the parts.
func fails(t *testing.T, reply *omni.Reply, code string, parts ...string) {
	t.Helper()
	require.True(t, reply.IsError(), reply.Text())
	assert.True(t, strings.HasPrefix(reply.Text(), code+": "), reply.Text())
	assert.Contains(t, encode(reply), `"dev.omnimcp/code":"`+code+`"`)
	for _, part := range parts {
		assert.Contains(t, reply.Text(), part)
	}
}

func writeFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
