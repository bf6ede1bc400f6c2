//go:build unix

package main

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"omnimcp/testdata/omnitest"
)

// OMNI_TEST_REGISTRY_API names the official OpenAPI description of the v0.1 API.
func TestPublicEntriesLoadDisabledAndAreServedAsSpecified(t *testing.T) {
	description, err := os.ReadFile(omnitest.Outside(t, "OMNI_TEST_REGISTRY_API"))
	require.NoError(t, err)
	var document map[string]any
	require.NoError(t, yaml.Unmarshal(description, &document))
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("api.json", map[string]any{"components": document["components"]}))

	data := omnitest.Outside(t, "OMNI_TEST_DATA") + "/registry/"
	h := newHome(t, "registries: [{source: %q}, {source: %q}, {source: %q}]", data+"servers.json", data+"irregular.json", data+"native-2025-12-11.json")
	// Any connection or start would go to this proxy, or fail to find its program.
	proxy := omnitest.Tripwire(t)
	h.env = append(h.env, "HTTP_PROXY="+proxy, "HTTPS_PROXY="+proxy, "NO_PROXY=", "no_proxy=", "PATH=")
	h.run("omni", "search", "weather")
	var entries []struct{ State string }
	require.NoError(t, json.Unmarshal([]byte(h.run("omni", "registry", "search", "--json")), &entries))
	require.Len(t, entries, 612)
	for _, entry := range entries {
		require.Contains(t, []string{"awaiting_review", "disabled"}, entry.State)
	}

	base := strings.TrimSuffix(h.serveHTTP().url, "/mcp") + "/v0.1/servers"
	get := func(path, schema string) []byte {
		resp, err := http.Get(base + path)
		require.NoError(t, err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		var value any
		require.NoError(t, json.Unmarshal(body, &value))
		assert.NoError(t, compiler.MustCompile("api.json#/components/schemas/"+schema).Validate(value), path)
		return body
	}
	served := 0
	for cursor, more := "", true; more; more = cursor != "" {
		var page struct {
			Servers  []struct{ Server struct{ Name string } }
			Metadata struct{ NextCursor string }
		}
		require.NoError(t, json.Unmarshal(get("?include_deleted=true&limit=100&cursor="+url.QueryEscape(cursor), "ServerList"), &page))
		for _, entry := range page.Servers {
			get("/"+url.PathEscape(entry.Server.Name)+"/versions/latest?include_deleted=true", "ServerResponse")
		}
		served, cursor = served+len(page.Servers), page.Metadata.NextCursor
	}
	assert.Equal(t, 612, served)
}
