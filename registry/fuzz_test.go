package registry

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"omnimcp/registry/internal/feed"
	"omnimcp/registry/internal/scan"
	"omnimcp/registry/internal/serverjson"
)

func FuzzSource(f *testing.F) {
	f.Add(`{"servers":[{"server":{"name":"a.b/c","description":"d","version":"1","remotes":[{"type":"sse","url":"https://{h}.example.com","variables":{"h":{"default":"x"}}}]}}]}`)
	f.Add(`{"name":"a.b/c","version":"1","packages":[{"registryType":"npm","identifier":"p","version":"1.0.0","transport":{"type":"stdio"},"packageArguments":[{"type":"named","name":"-x","value":"{h}"}]}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		batch, _ := feed.Parse(strings.NewReader(text))
		for _, stored := range batch.Entries {
			e := &Entry{Name: stored.Document.Name, stored: stored}
			require.True(t, json.Valid(e.Document()))
			_, _ = e.Policies()
			plan, err := e.Plan(Settings{})
			if err == nil {
				require.Contains(t, []string{"", "npx", "uvx", "dnx", "docker"}, plan.Command)
			}
			require.NotContains(t, scan.Printable(plan.Shown), "\x1b")
			Scan(e.Name, serverjson.Canonical(e.Document()))
		}
	})
}
