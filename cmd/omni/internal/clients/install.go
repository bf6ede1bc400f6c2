package clients

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const entryName = "omni"

// An Edit is a change to a client's file that has not been made yet.
type Edit struct {
	Path string
	// Entry is Omni's entry as JSON. The other lists name servers.
	Entry                   string
	Removed, Restored, Kept []string
	// Unpassed names the variables that the client cannot hand to Omni.
	Unpassed []string
	// Earlier says that an undo goes back to an earlier install.
	Earlier bool

	before, after []byte
	// spent is the backup that an undo uses up.
	spent string
}

// Changes reports whether applying the edit would do anything.
func (e *Edit) Changes() bool { return !bytes.Equal(e.before, e.after) }

// backupPath names a backup after what replaced it. So an undo can tell that the
// file has not been touched since, and put back the very bytes.
func backupPath(path string, replacement []byte) string {
	sum := sha256.Sum256(replacement)
	return fmt.Sprintf("%s.omni-%x.bak", path, sum[:4])
}

// Apply writes the file, and returns the path of its backup, if it made one.
func (e *Edit) Apply() (backup string, err error) {
	switch {
	case e.spent == "":
		backup = backupPath(e.Path, e.after)
		if err := WriteFile(backup, e.before); err != nil {
			return "", err
		}
		return backup, WriteFile(e.Path, e.after)
	case len(e.after) == 0:
		err = os.Remove(e.Path)
	default:
		err = WriteFile(e.Path, e.after)
	}
	if err != nil {
		return "", err
	}
	return "", os.RemoveAll(e.spent)
}

func (c Client) startEdit() (*Edit, map[string]any, error) {
	data, err := os.ReadFile(c.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	if formatOf(c.Path).toJSON == nil {
		return nil, nil, errors.New("a client's file ends in .json or .toml")
	}
	servers, err := formatOf(c.Path).servers(data, c.key)
	return &Edit{Path: c.Path, before: data, after: data}, servers, err
}

func (c Client) set(e *Edit, name string, value any) (err error) {
	e.after, err = formatOf(c.Path).set(e.after, c.key, name, value)
	return err
}

// Install plans to add Omni's entry. With replace, it also plans to remove the
// servers that Omni's config runs already.
func (c Client) Install(command []string, omni *Merger, replace bool) (*Edit, error) {
	e, servers, err := c.startEdit()
	if err != nil {
		return nil, err
	}
	entries, _ := Read(c.Path) // a file that is missing has none
	for _, entry := range entries {
		switch {
		case entry.Name == entryName && !isOmni(entry):
			return nil, errors.New("it has another server called omni; rename that first")
		case servers[entry.Name] == nil || entry.Name == entryName || slices.Contains(slices.Concat(e.Removed, e.Kept), entry.Name):
		case replace && omni.Has(entry):
			e.Removed, err = append(e.Removed, entry.Name), errors.Join(err, c.set(e, entry.Name, nil))
		default:
			e.Kept = append(e.Kept, entry.Name)
		}
	}
	entry := c.entry(e, command, omni.Variables)
	shown, _ := json.Marshal(entry) // it is all text
	e.Entry = string(shown)
	if old, _ := json.Marshal(servers[entryName]); bytes.Equal(old, shown) {
		return e, err
	}
	return e, errors.Join(err, c.set(e, entryName, entry))
}

// entry passes on the variables that Omni's config reads, since most clients
// start a server with few of their own.
func (c Client) entry(e *Edit, command []string, variables map[string]string) map[string]any {
	entry, env := map[string]any{"command": command[0], "args": command[1:]}, map[string]string{}
	var names []string
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		switch reference := variables[name]; {
		case strings.HasPrefix(reference, "workspace") && (c.Name == "vscode" || c.Name == "cursor"):
			env[name] = "${workspaceFolder}"
		case strings.HasPrefix(reference, "input:") && bytes.Contains(e.before, []byte(`"`+strings.TrimPrefix(reference, "input:")+`"`)):
			env[name] = "${" + reference + "}"
		case c.reference != "":
			env[name] = fmt.Sprintf(c.reference, name)
		case c.Name != "claude-code":
			names = append(names, name)
		}
	}
	if len(env) > 0 {
		entry["env"] = env
	}
	if c.Name == "codex" && names != nil {
		entry["env_vars"] = names
	} else {
		e.Unpassed = names
	}
	if c.typed {
		entry["type"] = "stdio"
	}
	return entry
}

// Undo plans to take Omni's entry out, and put back the servers that it replaced.
// What has changed in the file since then stays.
func (c Client) Undo() (*Edit, error) {
	e, servers, err := c.startEdit()
	if err != nil {
		return nil, err
	}
	e.spent = backupPath(c.Path, e.before)
	if existing(e.spent) == nil {
		e.spent = newestBackup(c.Path, e.spent)
	}
	saved, _ := os.ReadFile(e.spent) // with no backup there is only the entry to remove
	old, err := formatOf(c.Path).servers(saved, c.key)
	if e.Earlier = old[entryName] != nil; !e.Earlier && servers[entryName] != nil {
		e.Removed, err = []string{entryName}, errors.Join(err, c.set(e, entryName, nil))
	}
	for _, name := range slices.Sorted(maps.Keys(old)) {
		if servers[name] == nil {
			e.Restored, err = append(e.Restored, name), errors.Join(err, c.set(e, name, old[name]))
		}
	}
	if e.spent == backupPath(c.Path, e.before) && existing(e.spent) != nil {
		e.after = saved
	}
	return e, err
}

func newestBackup(path, otherwise string) string {
	var newest time.Time
	files, _ := os.ReadDir(filepath.Dir(path)) // a missing folder has none
	for _, file := range files {
		info, err := file.Info()
		if err == nil && strings.HasPrefix(file.Name(), filepath.Base(path)+".omni-") && strings.HasSuffix(file.Name(), ".bak") && info.ModTime().After(newest) {
			newest, otherwise = info.ModTime(), filepath.Join(filepath.Dir(path), file.Name())
		}
	}
	return otherwise
}
