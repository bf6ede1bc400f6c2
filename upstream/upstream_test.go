package upstream

import (
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"omnimcp/testdata/fakemcp"
)

const (
	patience = 20 * time.Second
	poll     = 5 * time.Millisecond
)

func TestMain(m *testing.M) {
	fakemcp.RunIfChild()
	goleak.VerifyTestMain(m)
}

// memoryStore stands for the saved lists that outlive a pool.
type memoryStore struct{ sync.Map }

func (s *memoryStore) Load(_ context.Context, key string) ([]byte, error) {
	if value, ok := s.Map.Load(key); ok {
		return value.([]byte), nil
	}
	return nil, fs.ErrNotExist
}

func (s *memoryStore) Save(_ context.Context, key string, value []byte) error {
	s.Store(key, value)
	return nil
}

func newPool(t *testing.T, opts Options) *Pool {
	pool, err := NewPool(opts)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func start(t *testing.T, spec Spec) *Server {
	spec.Name = "fake"
	return newPool(t, Options{}).Set([]Spec{spec})["fake"]
}

func childSpec(opts fakemcp.Options) Spec {
	command, args := fakemcp.Command(opts)
	return Spec{Name: "fake", Command: command, Args: args}
}

func newJournal(t *testing.T) string { return filepath.Join(t.TempDir(), "journal") }

// A route is one transport in one era.
type route struct {
	legacy  bool
	journal string
	spec    func(fakemcp.Options) Spec
}

// overEveryRoute runs one test against each transport and era.
func overEveryRoute(t *testing.T, test func(*testing.T, route)) {
	for _, name := range []string{"stdio/modern", "stdio/legacy", "http/modern", "http/legacy", "sse/legacy"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := route{legacy: filepath.Base(name) == "legacy", journal: newJournal(t)}
			r.spec = func(opts fakemcp.Options) Spec {
				switch opts.Legacy, opts.Journal = r.legacy, r.journal; filepath.Dir(name) {
				case "stdio":
					return childSpec(opts)
				case "sse":
					return Spec{URL: fakemcp.New(opts).Serve(t) + "/sse"}
				}
				return Spec{URL: fakemcp.New(opts).Serve(t)}
			}
			test(t, r)
		})
	}
}

func request(tool, args string) Request { return Request{Name: tool, Arguments: json.RawMessage(args)} }

func textOf(t *testing.T, result *Result) string {
	t.Helper()
	require.NotEmpty(t, result.Content)
	var block struct{ Text string }
	require.NoError(t, json.Unmarshal(result.Content[0], &block))
	return block.Text
}

func mustCall(t *testing.T, s *Server, req Request) string {
	t.Helper()
	result, err := s.Call(t.Context(), req)
	require.NoError(t, err)
	return textOf(t, result)
}

func toolNames(list *List) (names []string) {
	for _, tool := range list.Tools {
		names = append(names, tool.Name)
	}
	return names
}

func writeFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
