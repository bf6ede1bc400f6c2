//go:build unix

package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"omnimcp/omni/audit"
	"omnimcp/testdata/fakemcp"
)

const (
	patience = 90 * time.Second
	poll     = 10 * time.Millisecond
)

// A home is a user's folder, in which real omni processes run.
type home struct {
	t   *testing.T
	dir string
	env []string
}

func newHome(t *testing.T, config string, args ...any) *home {
	h := &home{t: t, dir: t.TempDir()}
	h.env = append(os.Environ(), homeVariables(h.dir)...)
	t.Cleanup(func() {
		if host := natsHost(h.dir); host != nil && host.Kill() == nil {
			time.Sleep(100 * time.Millisecond) // it is no child of ours, to be waited for
		}
	})
	h.configure(config, args...)
	return h
}

func (h *home) path(name string) string { return filepath.Join(h.dir, name) }

func (h *home) write(name, text string) string {
	require.NoError(h.t, os.MkdirAll(filepath.Dir(h.path(name)), 0o700))
	require.NoError(h.t, os.WriteFile(h.path(name), []byte(text), 0o600))
	return h.path(name)
}

func (h *home) configure(config string, args ...any) {
	h.write(".config/omni/config.yaml", fmt.Sprintf(config, args...))
}

func (h *home) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = h.dir, h.env
	return cmd
}

// run returns the output of a program that must succeed.
func (h *home) run(name string, args ...string) string {
	h.t.Helper()
	var stderr bytes.Buffer
	cmd := h.command(name, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(h.t, err, "%s %v\n%s%s", name, args, out, &stderr)
	return strings.TrimSpace(string(out))
}

// start runs a program until the test ends, and returns its lines of output.
func (h *home) start(name string, args ...string) (*exec.Cmd, *bufio.Scanner) {
	cmd := h.command(name, args...)
	out, err := cmd.StdoutPipe()
	require.NoError(h.t, err)
	require.NoError(h.t, cmd.Start())
	h.t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return cmd, bufio.NewScanner(out)
}

// A daemon is omni serve --http.
type daemon struct {
	*exec.Cmd
	url, console string
}

func (h *home) serveHTTP() daemon {
	cmd, lines := h.start("omni", "serve", "--http", "127.0.0.1:0")
	address := func() string {
		require.True(h.t, lines.Scan(), "omni serve has ended")
		return strings.Fields(lines.Text())[1]
	}
	return daemon{cmd, address(), address()}
}

func (h *home) connect(transport mcp.Transport) *mcp.ClientSession {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(h.t.Context(), transport, nil)
	require.NoError(h.t, err)
	h.t.Cleanup(func() { session.Close() })
	return session
}

func (h *home) serveStdio() (*mcp.ClientSession, *os.Process) {
	cmd := h.command("omni", "serve")
	return h.connect(&mcp.CommandTransport{Command: cmd}), cmd.Process
}

// invoke returns a reply's first text, or else the error's.
func invoke(ctx context.Context, session *mcp.ClientSession, server, tool, args string) string {
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "invoke_tool", Arguments: map[string]string{"server": server, "tool": tool, "arguments": args}})
	if err != nil {
		return err.Error()
	}
	return result.Content[0].(*mcp.TextContent).Text
}

// A ledger is an upstream that notes each write, and the load that callers put on it.
type ledger struct {
	t            *testing.T
	url, journal string
	serial       atomic.Int64
	callers      sync.WaitGroup
}

func newLedger(t *testing.T) *ledger {
	l := &ledger{t: t, journal: filepath.Join(t.TempDir(), "journal")}
	l.url = fakemcp.New(fakemcp.Options{Journal: l.journal}).Serve(t)
	return l
}

// load makes calls until ctx ends, and counts those that succeed.
func (l *ledger) load(ctx context.Context, session *mcp.ClientSession, callers int) *atomic.Int64 {
	done := new(atomic.Int64)
	for range callers {
		l.callers.Go(func() {
			for ctx.Err() == nil {
				id := fmt.Sprint("w", l.serial.Add(1))
				if answer := invoke(ctx, session, "ledger", "write", `{"id":"`+id+`","n":10}`); answer == id {
					done.Add(1)
				} else {
					assert.NotRegexp(l.t, `^w\d+$`, answer, "another call's answer")
					time.Sleep(poll)
				}
			}
		})
	}
	return done
}

func (l *ledger) awaitProgress(done *atomic.Int64, calls int64) {
	l.t.Helper()
	target := done.Load() + calls
	require.Eventually(l.t, func() bool { return done.Load() >= target }, patience, time.Millisecond)
}

// checkAudit finds each write that the upstream ran in the audit, once.
func (l *ledger) checkAudit(h *home) {
	l.callers.Wait()
	outcomes := map[string][]string{}
	for line := range strings.Lines(h.run("omni", "audit", "--json", "--tool", "write")) {
		var e audit.Event
		var args struct{ ID string }
		require.NoError(l.t, json.Unmarshal([]byte(line), &e))
		require.NoError(l.t, json.Unmarshal(e.Args, &args))
		outcomes[args.ID] = append(outcomes[args.ID], e.Outcome)
	}
	ran := fakemcp.ReadJournal(l.journal, "write")
	require.NotEmpty(l.t, ran)
	for _, id := range ran {
		require.Len(l.t, outcomes[id], 1, id)
		require.NotEqual(l.t, audit.NotRun, outcomes[id][0], id)
		delete(outcomes, id) // a write that ran twice fails next time
	}
	h.run("omni", "audit", "verify")
	l.t.Logf("%d writes ran", len(ran))
}
