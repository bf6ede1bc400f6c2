// Package upstream keeps one independent client for each MCP server behind the
// gateway.
//
// A [Pool] holds a [Server] for each [Spec]. A Server starts when it is first
// needed, stops when idle, restarts after a crash and remembers its tool list.
// It hides the server's transport and protocol era: results keep the bytes that
// the server sent, and questions for the user always arrive as input rounds.
package upstream
