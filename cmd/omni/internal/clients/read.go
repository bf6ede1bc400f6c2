package clients

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"omnimcp/omni/config"
)

// Read returns the servers in a client's file, in Omni's own keys. Those of one
// project keep its folder.
func Read(path string) ([]config.Entry, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	name := path
	if isTOML(path) {
		if data, err = tomlToJSON(data); err != nil {
			return nil, fmt.Errorf("%s, %w", path, err)
		}
		// Codex expands no variables.
		name, data = path+".json", bytes.ReplaceAll(data, []byte("${"), []byte("$${"))
	}
	t, err := config.Translate(name, data)
	if err != nil {
		return nil, err
	}
	entries := inProject(t.Servers, projectOf(path))
	var claude struct{ Projects map[string]json.RawMessage }
	_ = json.Unmarshal(bytes.TrimPrefix(data, byteOrderMark), &claude) // only Claude Code's file has projects
	for _, folder := range slices.Sorted(maps.Keys(claude.Projects)) {
		if t, err := config.Translate(name, claude.Projects[folder]); err == nil && !isTOML(path) {
			entries = append(entries, inProject(t.Servers, folder)...)
		}
	}
	return entries, nil
}

// projectOf is empty for a file that belongs to the user as a whole.
func projectOf(path string) string {
	home, _ := os.UserHomeDir() // without one, every such file is a project's
	for _, folder := range []string{filepath.Dir(path), filepath.Dir(filepath.Dir(path))} {
		if folder != home && slices.Contains(ProjectFiles(folder), path) {
			return folder
		}
	}
	return ""
}

func inProject(entries []config.Entry, folder string) []config.Entry {
	if folder == "" {
		return entries
	}
	fill := strings.NewReplacer("${workspaceFolder}", folder, "${workspaceRoot}", folder, "${workspaceFolderBasename}", filepath.Base(folder))
	for _, e := range entries {
		mapText(e.Settings, fill.Replace)
		for _, key := range []string{"cwd", "envFile"} {
			path, _ := e.Settings[key].(string)
			if e.Settings["command"] != nil && (key == "cwd" || path != "") && !filepath.IsAbs(path) && !strings.HasPrefix(path, "~") && !strings.HasPrefix(path, "$") {
				e.Settings[key] = filepath.Join(folder, path)
			}
		}
	}
	return entries
}

// mapText changes every string in a value, in place where it can.
func mapText(value any, change func(string) string) any {
	switch value := value.(type) {
	case string:
		return change(value)
	case []any:
		for i, item := range value {
			value[i] = mapText(item, change)
		}
	case map[string]any:
		for key, member := range value {
			value[key] = mapText(member, change)
		}
	}
	return value
}
