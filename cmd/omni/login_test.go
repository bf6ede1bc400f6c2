//go:build unix && interop

package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// logIn runs omni login, and fills in the provider's forms as a person would.
func (h *home) logIn(server string) {
	cmd := h.command("omni", "login", server, "--no-browser")
	stderr, err := cmd.StderrPipe()
	require.NoError(h.t, err)
	require.NoError(h.t, cmd.Start())
	address, said := "", ""
	for lines := bufio.NewScanner(stderr); !strings.HasPrefix(address, "http") && lines.Scan(); said += address {
		address = strings.TrimSpace(lines.Text())
	}
	jar, _ := cookiejar.New(nil)
	browser := &http.Client{Jar: jar}
	read := func(resp *http.Response, err error) string {
		require.NoError(h.t, err, said)
		defer resp.Body.Close()
		page, _ := io.ReadAll(resp.Body)
		return string(page)
	}
	page := read(browser.Get(address)) //nolint:bodyclose // read does.
	for _, prompt := range []string{"login", "consent"} {
		action := regexp.MustCompile(`action="(.*?)"`).FindStringSubmatch(page)
		require.NotNil(h.t, action, page)
		page = read(browser.PostForm(action[1], url.Values{"prompt": {prompt}, "login": {"u-1"}, "password": {"any"}})) //nolint:bodyclose // As above.
	}
	rest, _ := io.ReadAll(stderr)
	require.NoError(h.t, cmd.Wait(), string(rest))
}

// The protected server is a second Omni, so the provider's tokens are checked by our own code too.
func TestLoginsAgainstARealProvider(t *testing.T) {
	for _, client := range []string{"dynamic", "fixed"} {
		t.Run(client, func(t *testing.T) {
			inner, port := newInteropHome(t, "{}"), strings.Split(freeAddress(t), ":")[1]
			register, settings := "register", ""
			if client == "fixed" {
				register, settings = "", "client_id: fixed, callback_port: "+port
			}
			_, lines := inner.start("node", "provider.js", "http://localhost:"+port+"/callback", register)
			next := func(word string) string {
				for lines.Scan() {
					if value, ok := strings.CutPrefix(lines.Text(), word+" "); ok {
						return value
					}
				}
				return ""
			}
			issuer := next("issuer")
			inner.configure(`{auth: {oidc: {issuer: %q, audience: omni, scopes: [mcp]}}, callers: {anyone: {claims: {sub: "*"}}}}`, issuer)
			h := newHome(t, `mcpServers:
  person: {url: %q, oauth: {%s}}
  service: {url: %[1]q, oauth: {grant: client_credentials, issuer: %[3]q, client_id: service, client_secret: service-secret, scopes: [mcp]}}`,
				inner.serveHTTP().url, settings, issuer)

			first, _ := h.serveStdio()
			second, _ := h.serveStdio()
			assert.Contains(t, invoke(t.Context(), first, "person", "discover_server", ""), "omni login person")
			h.logIn("person")
			require.Equal(t, "authorization_code", next("grant"))
			files, _ := filepath.Glob(h.path(".local/state/omni/logins/*.json"))
			require.NotEmpty(t, files)
			info, err := os.Stat(files[0])
			require.NoError(t, err)
			assert.Equal(t, "-rw-------", fmt.Sprint(info.Mode()))

			time.Sleep(1100 * time.Millisecond) // the provider's clock is the real one
			var calls sync.WaitGroup
			for range 10 {
				calls.Go(func() { assert.Contains(t, invoke(t.Context(), first, "person", "discover_server", ""), `"servers"`) })
				calls.Go(func() { assert.Contains(t, invoke(t.Context(), second, "person", "discover_server", ""), `"servers"`) })
			}
			calls.Wait()
			assert.Contains(t, invoke(t.Context(), first, "service", "discover_server", ""), `"servers"`)
			assert.Equal(t, []string{"refresh_token", "client_credentials"}, []string{next("grant"), next("grant")})

			h.run("omni", "login", "person", "--logout")
			out, _ := h.command("omni", "call", "person", "discover_server").CombinedOutput()
			assert.Contains(t, string(out), "omni login person")
		})
	}
}
