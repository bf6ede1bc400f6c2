//go:build unix

package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"omnimcp/testdata/fakemcp"
)

// endlessList is a server whose every page of tools has a next one.
func endlessList(t *testing.T, pageSize int) string {
	fake := fakemcp.New(fakemcp.Options{})
	fake.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if method != "tools/list" {
				return next(ctx, method, req)
			}
			page := &mcp.ListToolsResult{NextCursor: fmt.Sprint(fake.Lists.Add(1))}
			for i := range pageSize {
				page.Tools = append(page.Tools, &mcp.Tool{Name: fmt.Sprint("t", page.NextCursor, "_", i), InputSchema: map[string]any{"type": "object"}})
			}
			return page, nil
		}
	})
	return fake.Serve(t)
}

func TestInputPastEachLimitIsRefusedInBoundedMemory(t *testing.T) {
	h := newHome(t, "mcpServers: {fake: {url: %q}, tools: {url: %q}, pages: {url: %q}}",
		fakemcp.New(fakemcp.Options{}).Serve(t), endlessList(t, 5000), endlessList(t, 1))
	d := h.serveHTTP()
	post := func(body string) (int, string) {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, d.url, strings.NewReader(body))
		require.NoError(t, err)
		req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Expect": {"100-continue"}}
		resp, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		defer resp.Body.Close()
		text, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		return resp.StatusCode, string(text)
	}
	session := h.connect(&mcp.StreamableClientTransport{Endpoint: d.url})
	call := func(tool string, args map[string]any) string {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: args})
		require.NoError(t, err)
		return result.Content[0].(*mcp.TextContent).Text
	}
	project := func(key string, value any) string {
		return call("invoke_tool", map[string]any{"server": "fake", "tool": "echo", key: value})
	}
	ask := func(server, tool, args string) string { return invoke(t.Context(), session, server, tool, args) }

	_, oversized := post(strings.Repeat(" ", 17<<20))
	for want, got := range map[string]string{
		"limit of 16 MiB":            oversized,
		"^invalid_arguments: .*64":   ask("fake", "echo", `{"a":`+strings.Repeat("[", 100)+strings.Repeat("]", 100)+`}`),
		"^invalid_arguments: .*2048": call("discover_tools", map[string]any{"query": strings.Repeat("word ", 1000)}),
		"^invalid_arguments: .*20":   ask("omni", "batch", `{"calls":[`+strings.Repeat(`{"server":"fake","tool":"echo"},`, 20)+`{"server":"fake","tool":"echo"}]}`),
		"fields.*256":                project("fields", slices.Repeat([]string{"a"}, 257)),
		"16384|16 KiB":               project("jq", strings.Repeat(".|", 9000)+"."),
		"^projection_failed: ":       project("jq", "[range(1e9)]"),
		"^too_large: .*16":           ask("fake", "big", `{"n":17000000}`),
		"tools .*20000 tools":        ask("tools", "t1_0", "{}"),
		"pages .*2000 pages":         ask("pages", "t1_0", "{}"),
	} {
		assert.Regexp(t, want, got)
	}

	sessions := 0
	for ; sessions <= 10_000; sessions++ {
		status, text := post(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`)
		if status != http.StatusOK {
			assert.Contains(t, text, "10000 sessions")
			break
		}
	}
	assert.Equal(t, 10_000, sessions)
	assert.JSONEq(t, `{"still":"serving"}`, ask("fake", "echo", `{"still":"serving"}`))

	require.NoError(t, d.Process.Signal(syscall.SIGTERM))
	require.NoError(t, d.Wait())
	if build, _ := debug.ReadBuildInfo(); runtime.GOOS == "linux" && !slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		assert.Less(t, int(d.ProcessState.SysUsage().(*syscall.Rusage).Maxrss), 512<<10, "peak memory in KiB")
	}
}
