package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// DefaultPath returns the file that is read when none is named: OMNI_CONFIG, or
// omni/config.yaml in the user's config folder. The file may not exist.
func DefaultPath() (string, error) {
	if path := os.Getenv("OMNI_CONFIG"); path != "" {
		return filepath.Abs(expandHome(path))
	}
	dir, err := userDir("XDG_CONFIG_HOME", "APPDATA", ".config")
	if err != nil {
		return "", fmt.Errorf("finding the config folder: %w; pass --config or set OMNI_CONFIG", err)
	}
	for _, name := range []string{"config.yaml", "config.yml", "config.json", "config.jsonc"} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return filepath.Join(dir, name), nil
		}
	}
	return filepath.Join(dir, "config.yaml"), nil
}

// DataDir returns the absolute folder for state: flag, OMNI_DATA_DIR, or omni in
// the user's state folder. It does not create it.
func DataDir(flag string) (string, error) {
	if dir := cmp.Or(flag, os.Getenv("OMNI_DATA_DIR")); dir != "" {
		return filepath.Abs(expandHome(dir))
	}
	dir, err := userDir("XDG_STATE_HOME", "LOCALAPPDATA", filepath.Join(".local", "state"))
	if err != nil {
		return "", fmt.Errorf("finding the state folder: %w; pass --data-dir or set OMNI_DATA_DIR", err)
	}
	return dir, nil
}

// userDir follows XDG on macOS too, as most command-line tools do. A relative
// setting is ignored, because it would point into the current folder.
func userDir(xdgVariable, windowsVariable, underHome string) (string, error) {
	if dir := os.Getenv(xdgVariable); filepath.IsAbs(dir) {
		return filepath.Join(dir, "omni"), nil
	}
	if dir := os.Getenv(windowsVariable); runtime.GOOS == "windows" && filepath.IsAbs(dir) {
		return filepath.Join(dir, "omni"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(home, underHome, "omni"), nil
}

func expandHome(path string) string {
	rest, ok := strings.CutPrefix(path, "~")
	if !ok || rest != "" && !os.IsPathSeparator(rest[0]) {
		return path
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return path
	}
	return home + rest
}

// location is where a config file lies, which gives meaning to what is in it.
type location struct {
	path string
	// base is the folder that relative paths start from.
	base string
	// workspace is the project that a client's file belongs to, if it does.
	workspace string
}

func locate(path string) location {
	l := location{path: path, base: filepath.Dir(path)}
	switch filepath.Base(l.base) {
	case ".vscode", ".cursor", ".gemini", ".codex":
		if l.base = filepath.Dir(l.base); l.base != filepath.Clean(expandHome("~")) {
			l.workspace = l.base
		}
	}
	if filepath.Base(path) == ".mcp.json" {
		l.workspace = l.base
	}
	return l
}

// resolve makes a path absolute. A URL stays as it is.
func (l location) resolve(path string) string {
	path = expandHome(path)
	if path == "" || l.base == "" || filepath.IsAbs(path) || strings.Contains(path, "://") {
		return path
	}
	return filepath.Join(l.base, path)
}
