package clients

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"omnimcp/omni/config"
)

const secretsFolder = "secrets"

var (
	secretName   = regexp.MustCompile(`(?i)(token|secret|passw(or)?d|key|authorization|cookie|credentials?|_pat|headers)$`)
	secretFile   = regexp.MustCompile(`^\$\{file:(` + secretsFolder + `/[^}]+)\}$`)
	unsafeInName = regexp.MustCompile(`[^\w.-]+`)
)

// A Merger adds clients' servers to Omni's config.
type Merger struct {
	path    string
	data    []byte
	changed bool
	// known maps what a server runs to its entry.
	known map[string]config.Entry
	names map[string]bool
	// secrets holds the files to write, by their path from the config's folder.
	secrets map[string]string
	// Variables maps each environment variable that the config reads to its reference.
	Variables map[string]string
}

// NewMerger reads the config at path, which need not exist.
func NewMerger(path string) (*Merger, error) {
	m := &Merger{path: path, known: map[string]config.Entry{}, names: map[string]bool{"omni": true}, secrets: map[string]string{}}
	var err error
	if m.data, err = os.ReadFile(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	t, err := config.Translate(path, m.data)
	if err != nil {
		return nil, err
	}
	for _, e := range t.Servers {
		m.known[m.identity(e)], m.names[e.Name] = e, true
	}
	m.Variables = t.Variables
	return m, nil
}

// identity is equal for entries that run the same thing with the same secrets.
func (m *Merger) identity(e config.Entry) string {
	essentials := map[string]any{}
	for _, key := range []string{"command", "args", "env", "envFile", "cwd", "url", "headers", "oauth", "openapi", "grpc", "registry"} {
		var value any
		data, _ := json.Marshal(e.Settings[key]) // it was read from JSON or YAML
		if _ = json.Unmarshal(data, &value); !slices.Contains([]string{"null", "[]", "{}", `""`}, string(data)) {
			essentials[key] = mapText(value, m.resolve)
		}
	}
	data, _ := json.Marshal(essentials)
	return string(data)
}

func (m *Merger) resolve(text string) string {
	if file := secretFile.FindStringSubmatch(text); file != nil {
		if data, err := os.ReadFile(filepath.Join(filepath.Dir(m.path), file[1])); err == nil {
			return strings.TrimSpace(string(data))
		}
	}
	return strings.ReplaceAll(text, "${env:", "${")
}

// Has reports whether the config runs this server already.
func (m *Merger) Has(e config.Entry) bool {
	_, known := m.known[m.identity(e)]
	return e.Err == nil && known
}

// Add takes an entry of a client, and says what became of it.
func (m *Merger) Add(client string, e config.Entry) (outcome string, err error) {
	identity := m.identity(e)
	switch old, known := m.known[identity]; {
	case e.Err != nil:
		return "left out: " + e.Err.Error(), nil
	case isOmni(e):
		return "left out: it is Omni itself", nil
	case known && e.Settings["policy"] != nil && fmt.Sprint(e.Settings["policy"]) != fmt.Sprint(old.Settings["policy"]):
		return "already there as " + old.Name + ", with other limits on its tools: compare them", nil
	case known:
		return "already there as " + old.Name, nil
	}
	name := e.Name
	for n := 1; m.names[name]; n++ {
		name = strings.TrimSuffix(fmt.Sprintf("%s-%s-%d", e.Name, client, n), "-1")
	}
	if outcome = "added"; name != e.Name {
		outcome += " as " + name
	}
	if e.Settings["disabled"] == true {
		outcome += ", disabled"
	}
	if moved := m.moveSecrets(name, e.Settings); moved != nil {
		outcome += fmt.Sprintf(", with %s in the folder %s", strings.Join(moved, " and "), secretsFolder)
	}
	e.Name = name
	m.known[identity], m.names[name], m.changed = e, true, true
	m.data, err = formatOf(m.path).set(m.data, "mcpServers", name, e.Settings)
	return outcome, err
}

func isOmni(e config.Entry) bool {
	args, _ := e.Settings["args"].([]any)
	program := strings.TrimSuffix(filepath.Base(fmt.Sprint(e.Settings["command"])), ".exe")
	return (e.Name == "omni" || program == "omni") && slices.Contains(args, any("serve"))
}

// moveSecrets leaves references in their place, so that the config can be shared.
func (m *Merger) moveSecrets(server string, settings map[string]any) (moved []string) {
	for _, section := range []string{"env", "headers", "oauth"} {
		values, _ := settings[section].(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(values)) {
			value, _ := values[key].(string)
			if value == "" || value != strings.TrimSpace(value) || strings.Contains(value, "${") || strings.HasPrefix(value, "~") || !secretName.MatchString(key) {
				continue
			}
			file := secretsFolder + "/" + unsafeInName.ReplaceAllString(server+"."+key, "_")
			for m.secrets[file] != "" || existing(filepath.Join(filepath.Dir(m.path), file)) != nil {
				file += "_"
			}
			m.secrets[file], values[key], moved = value, "${file:"+file+"}", append(moved, key)
		}
	}
	return moved
}

// Save writes the config, if anything was added, and reports whether it did.
func (m *Merger) Save() (bool, error) {
	if !m.changed {
		return false, nil
	}
	t, err := config.Translate(m.path, m.data)
	if err != nil {
		return false, fmt.Errorf("the config would not load with these servers, so it was left alone: %w", err)
	}
	m.Variables = t.Variables
	for file, value := range m.secrets {
		if err := WriteFile(filepath.Join(filepath.Dir(m.path), file), []byte(value+"\n")); err != nil {
			return false, err
		}
	}
	return true, WriteFile(m.path, m.data)
}

// WriteFile replaces a file in one step. It keeps the file's permissions, and
// writes through a symbolic link. Only the user can read a new one.
func WriteFile(path string, data []byte) error {
	mode := fs.FileMode(0o600)
	if info, err := os.Stat(path); err == nil {
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
		mode = info.Mode().Perm()
	}
	draft := path + ".omni-new"
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(draft, data, mode); err != nil {
		return errors.Join(err, os.Remove(draft))
	}
	return os.Rename(draft, path)
}
