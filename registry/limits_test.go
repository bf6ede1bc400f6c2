package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"omnimcp/registry/internal/feed"
	"omnimcp/registry/internal/serverjson"
)

// A mapStore serves one goroutine, and lets a test start from any state.
type mapStore map[string][]byte

func (m mapStore) Get(_ context.Context, key string) ([]byte, uint64, error) {
	if m[key] == nil {
		return nil, 0, fs.ErrNotExist
	}
	return m[key], 1, nil
}

func (m mapStore) Swap(_ context.Context, key string, value []byte, _ uint64) error {
	m[key] = value
	return nil
}

func (mapStore) Watch(context.Context, func(string, []byte)) error { return nil }

func openOn(t *testing.T, state mapStore) *Registry {
	r := Open(Options{State: state, Copies: mapStore{}, OnChange: func() {}, Audit: func(context.Context, string, string, string, string) error { return nil }})
	t.Cleanup(r.Close)
	return r
}

func document(version int, description string) []byte {
	return fmt.Appendf(nil, `{"name":"com.example/a","version":"1.0.%d","description":%q}`, version, description)
}

func TestASourcePastItsLimitsIsRefused(t *testing.T) {
	for want, text := range map[string]string{
		"^it has more than 100000 entries": `{"servers":[` + strings.Repeat("7,", feed.MaxEntries) + "7]}",
		"larger than 64 MiB":               strings.Repeat(" ", feed.MaxBytes+1),
	} {
		file := filepath.Join(t.TempDir(), "registry.json")
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		_, _, err := ReadFile(file)
		assert.Regexp(t, want, err)

		remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }))
		t.Cleanup(remote.Close)
		_, err = feed.Remote{URL: remote.URL}.List(t.Context(), time.Time{})
		assert.Regexp(t, want, err)
	}
}

func TestAnEntryPastItsLimitsIsRefused(t *testing.T) {
	stored := published{header: header{Version: formatVersion}}
	for version := range 999 {
		doc, err := serverjson.Parse(document(version, "d"))
		require.NoError(t, err)
		stored.Versions = append(stored.Versions, serverjson.Entry{Document: doc, Status: serverjson.Active})
	}
	data, err := json.Marshal(stored)
	require.NoError(t, err)
	r := openOn(t, mapStore{publishedPrefix + "com.example/a": data})

	_, err = r.Add(t.Context(), "team", document(999, strings.Repeat("d", 256<<10)))
	require.ErrorContains(t, err, "larger than 256 KiB")
	_, err = r.Add(t.Context(), "team", document(999, "d"))
	require.NoError(t, err)
	_, err = r.Add(t.Context(), "team", document(1000, "d"))
	require.ErrorContains(t, err, "1000 versions, which is the limit")
}

func TestRollbackReachesTheLastFiftyRevisions(t *testing.T) {
	r := openOn(t, mapStore{})
	for i := range 60 {
		require.NoError(t, r.Change(t.Context(), "a", Change{Apply: func(s *State) { s.Launch = fmt.Sprint(i + 1) }}))
	}
	require.ErrorContains(t, r.Rollback(t.Context(), "a", "team", 10), "no such revision")
	require.NoError(t, r.Rollback(t.Context(), "a", "team", 11))
	assert.Equal(t, "11", r.Record("a").stored.last().State.Launch)
}
