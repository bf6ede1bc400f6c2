//go:build unix && interop

package main

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"omnimcp/testdata/fakemcp"
)

var screenshots = flag.String("screenshots", "", "save each console page in this `folder`")

const markup = `<img src=x onerror="document.title='run'">`

type step = chromedp.Action[chromedp.Void]

type browser struct {
	t    *testing.T
	ctx  context.Context
	base string
}

func newBrowser(t *testing.T, base string) browser {
	// chromedp adds --no-sandbox by itself, and only for root.
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.WindowSize(1200, 860), chromedp.WSURLReadTimeout(patience), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true))...)
	t.Cleanup(stop)
	ctx, _ = chromedp.NewContext(ctx)
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	t.Cleanup(cancel)
	return browser{t, ctx, base}
}

func (b browser) do(actions ...step) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, actions...))
}

// load runs actions that end in a new page, and returns its text.
func (b browser) load(actions ...step) string {
	b.t.Helper()
	_, err := chromedp.RunResponse(b.ctx, actions...)
	require.NoError(b.t, err)
	return b.text()
}

func (b browser) open(path string) string { return b.load(chromedp.Navigate(b.base + path)) }

func (b browser) press(action string) string {
	return b.load(chromedp.Click(chromedp.CSS(fmt.Sprintf(`button[value=%q]`, action))))
}

func (b browser) evaluate(expression string) string {
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](expression))
	require.NoError(b.t, err)
	return value
}

func (b browser) text() string {
	require.Equal(b.t, "0", b.evaluate(`String(document.images.length)`), "a stranger's text became markup")
	return b.evaluate(`document.body.innerText`)
}

// prefer chooses a colour scheme, and returns the colour of text in it.
func (b browser) prefer(scheme string) string {
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	require.NoError(b.t, err)
	return b.evaluate(`getComputedStyle(document.body).color`)
}

func typeInto(name, text string) step {
	return chromedp.SendKeys(chromedp.CSS(fmt.Sprintf(`[name=%q]`, name)), text)
}

func (b browser) shoot(name string) {
	if *screenshots != "" {
		image, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		require.NoError(b.t, err)
		require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), image, 0o600))
	}
}

func TestTheConsoleInABrowser(t *testing.T) {
	large := fakemcp.New(fakemcp.Options{Only: []string{}})
	for i := range 6000 {
		large.AddEcho(fmt.Sprint("report_", i), "Build a report", "")
	}
	large.AddEcho("hostile", "Hostile "+markup, "")
	h := newHome(t, `mcpServers:
  trips: {command: omni, args: [example-server, trips], description: Trips and riders, policy: {tier: 1, denied_tools: [cancel_trip], redact_fields: [email]}}
  tracker: {command: omni, args: [example-server, tracker], description: The issue tracker, policy: {require_approval: [close_issue]}}
  reports: {url: %q}`, large.Serve(t))
	d := h.serveHTTP()
	session, _ := h.serveStdio()
	for i := range 40 {
		invoke(t.Context(), session, "trips", []string{"get_rider", "get_rider", "get_rider", "cancel_trip"}[i%4], `{"id":"r-1"}`)
		invoke(t.Context(), session, "tracker", []string{"list_issues", "get_issue"}[i%2], []string{"", `{"number":1}`}[i%2])
	}
	invoke(t.Context(), session, "tracker", "close_issue", `{"number":7}`)
	h.run("omni", "registry", "add", h.write("server.json", fmt.Sprintf(
		`{"name":"com.example/new","description":%q,"version":"1.0.0","remotes":[{"type":"streamable-http","url":%q}]}`, markup, newLedger(t).url)))

	b := newBrowser(t, strings.TrimSuffix(d.url, "/mcp"))
	assert.Contains(t, b.open("/servers"), "Sign in")
	assert.Regexp(t, `(?s)Overview.*\b81\b`, b.load(chromedp.Navigate(d.console)))
	b.shoot("overview")
	assert.NotEqual(t, b.prefer("light"), b.prefer("dark"))
	b.do(chromedp.KeyEvent(kb.Tab + kb.Tab + kb.Tab))
	assert.Equal(t, "Servers", b.evaluate(`document.activeElement.textContent`))
	assert.Regexp(t, `(?s)tracker.*trips.*tier-1`, b.load(chromedp.KeyEvent(kb.Enter)))
	b.shoot("servers")
	b.prefer("light")

	b.open("/search")
	assert.Contains(t, b.load(typeInto("q", "hostile rider"+kb.Enter)), markup)
	b.shoot("search")
	assert.Contains(t, b.open("/server?name=reports"), "report_1")
	b.shoot("server")

	b.open("/playground")
	b.do(typeInto("server", "trips"), typeInto("tool", "get_rider"), typeInto("arguments", `{"id":"r-2"}`))
	assert.Contains(t, b.press("call"), "[REDACTED]")
	b.do(typeInto("jq", ".rating * 10"))
	assert.Contains(t, b.press("preview"), "49")
	b.shoot("playground")

	assert.NotContains(t, b.open("/audit?decision=deny"), "get_rider")
	invoke(t.Context(), session, markup, "live", "")
	require.Eventually(t, func() bool { return strings.Contains(b.text(), markup) }, patience, poll)
	b.shoot("audit")

	assert.Regexp(t, `(?s)close_issue.*"number":7.*com.example/new.*img src`, b.open("/pending"))
	b.shoot("pending")
	b.press("approve")
	b.press("accept")
	assert.Contains(t, invoke(t.Context(), session, "tracker", "close_issue", `{"number":7}`), "closed")
	assert.Equal(t, "{}", h.run("omni", "call", "new", "echo"))

	forged, _ := http.NewRequest(http.MethodPost, b.base+"/pending", nil)
	forged.Header.Set("Sec-Fetch-Site", "same-site")
	resp, err := http.DefaultClient.Do(forged)
	require.NoError(t, err)
	defer resp.Body.Close()
	assert.Equal(t, http.StatusForbidden, resp.StatusCode)
}
