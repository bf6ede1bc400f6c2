//go:build linux

package main

import (
	"context"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// idleMemory measures a laptop's Omni: stdio, in front of real servers, after a search.
func (r *rig) idleMemory(ctx context.Context) error {
	if r.servers == "" {
		skip("memory", "servers")
		return nil
	}
	var file struct{ MCPServers object }
	if err := readJSON(r.servers, &file); err != nil {
		return err
	}
	h, err := r.newHome(omniConfig(file.MCPServers, ""))
	if err != nil {
		return err
	}
	table("Over stdio, in front of real servers", "Start", "Servers", "Until the handshake", "Until a search answers", "Omni's processes", "Child processes", "Idle memory")
	omni := process{owns: runningBinary(r.binary)}
	for _, start := range []string{"First", "Second"} {
		began := time.Now()
		transport := &mcp.CommandTransport{Command: h.command(ctx, "serve", "--caller", "caller-0")}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(ctx, transport, nil)
		if err != nil {
			return err
		}
		handshake := time.Since(began)
		_, err = session.CallTool(ctx, &mcp.CallToolParams{Name: "discover_tools", Arguments: object{"query": "read a file"}})
		if err == nil {
			search, memory, u := time.Since(began), omni.restingMemory(ctx), omni.usage()
			row(start, len(file.MCPServers), handshake, search, u.running, u.children, memory)
		}
		if _ = session.Close(); err != nil {
			return err
		}
	}
	// The store's host outlives its last client for a moment.
	for ctx.Err() == nil && omni.usage().running > 0 {
		pause(ctx, 100*time.Millisecond)
	}
	return nil
}
