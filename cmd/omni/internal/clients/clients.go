// Package clients reads and edits the configs of well-known MCP clients.
package clients

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A Client is a program that keeps a list of MCP servers.
type Client struct {
	Name string
	// Path is its file for the user as a whole. It may not exist.
	Path string
	// older files are read too, but never written.
	older []string
	// key holds its servers.
	key string
	// reference is how it spells a variable, as a format. It is empty if the
	// client passes on its whole environment, or has no such syntax.
	reference string
	// typed clients want "type" in an entry.
	typed bool
}

// All lists the clients that Omni knows.
func All() []Client {
	home, _ := os.UserHomeDir()       // without one, no file is found
	settings, _ := os.UserConfigDir() // likewise
	code := filepath.Join(settings, "Code", "User")
	return []Client{
		{Name: "claude-code", Path: filepath.Join(cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), home), ".claude.json"), key: "mcpServers", typed: true},
		{Name: "claude-desktop", Path: filepath.Join(settings, "Claude", "claude_desktop_config.json"), key: "mcpServers"},
		{Name: "cursor", Path: filepath.Join(home, ".cursor", "mcp.json"), key: "mcpServers", reference: "${env:%s}"},
		{Name: "vscode", Path: filepath.Join(code, "mcp.json"), older: []string{filepath.Join(code, "settings.json")}, key: "servers", reference: "${env:%s}", typed: true},
		{Name: "codex", Path: filepath.Join(cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(home, ".codex")), "config.toml"), key: "mcp_servers"},
		{Name: "gemini", Path: filepath.Join(home, ".gemini", "settings.json"), key: "mcpServers", reference: "${%s}"},
		{Name: "windsurf", Path: filepath.Join(home, ".codeium", "windsurf", "mcp_config.json"), key: "mcpServers", reference: "${env:%s}"},
	}
}

// Names lists what [Find] takes.
func Names() (names []string) {
	for _, c := range All() {
		names = append(names, c.Name)
	}
	return names
}

// Find returns the client with a name.
func Find(name string) (Client, error) {
	plain := strings.NewReplacer("-", "", "_", "", " ", "")
	for _, c := range All() {
		if plain.Replace(c.Name) == strings.TrimSuffix(plain.Replace(strings.ToLower(name)), "cli") {
			return c, nil
		}
	}
	return Client{}, fmt.Errorf("%q is not a client that Omni knows; it knows %s", name, strings.Join(Names(), ", "))
}

// Files returns the client's files that exist.
func (c Client) Files() []string { return existing(append([]string{c.Path}, c.older...)...) }

// ProjectFiles returns the files that clients keep in a project's folder.
func ProjectFiles(folder string) []string {
	var paths []string
	for _, name := range []string{".mcp.json", ".vscode/mcp.json", ".cursor/mcp.json", ".gemini/settings.json", ".codex/config.toml"} {
		paths = append(paths, filepath.Join(folder, filepath.FromSlash(name)))
	}
	return existing(paths...)
}

func existing(paths ...string) (found []string) {
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil {
			found = append(found, path)
		}
	}
	return found
}
