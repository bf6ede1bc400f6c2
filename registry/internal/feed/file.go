// Package feed reads registry entries from files, folders and other registries.
package feed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"omnimcp/registry/internal/serverjson"
)

// Limits on one source.
const (
	MaxBytes   = 64 << 20 // of a file or a page
	MaxEntries = 100_000
)

// Batch is what one reading of a source gave.
type Batch struct {
	Entries []serverjson.Entry
	// Problems describe the entries and files that were left out, one each.
	Problems []string
	// Unread names a folder's files that could not be read at all.
	Unread []string
}

// Files reads a file, or each .json file below a folder.
func Files(path string) (Batch, error) {
	files, isFolder, err := list(path)
	if err != nil {
		return Batch{}, err
	}
	var b Batch
	for _, file := range files {
		name := ""
		if isFolder {
			name, _ = filepath.Rel(path, file) // list found it below path
		}
		if err := b.addFile(file, name); err != nil && !isFolder {
			return Batch{}, err
		} else if err != nil {
			b.Unread = append(b.Unread, name)
			b.Problems = append(b.Problems, name+": "+err.Error())
		}
		if b.overflows() {
			return Batch{}, errTooMany
		}
	}
	return b, nil
}

var errTooMany = fmt.Errorf("it has more than %d entries", MaxEntries)

func (b *Batch) overflows() bool { return len(b.Entries)+len(b.Problems) > MaxEntries }

// Stamp changes whenever what [Files] would read does, and is cheaper.
func Stamp(path string) string {
	files, _, _ := list(path) // an unreadable source has the stamp of an empty one
	var stamp strings.Builder
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			fmt.Fprintln(&stamp, file, info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp.String()
}

func list(path string) (files []string, isFolder bool, err error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return []string{path}, false, err
	}
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		skip := name != "." && err == nil && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules")
		switch {
		case err != nil:
			return err
		case skip && entry.IsDir():
			return fs.SkipDir
		case !skip && !entry.IsDir() && strings.EqualFold(filepath.Ext(name), ".json"):
			files = append(files, filepath.Join(path, name))
		}
		return nil
	})
	return files, true, err
}

func (b *Batch) addFile(path, name string) error {
	// Opening a pipe would wait for ever.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := readText(file)
	if err != nil {
		return err
	}
	_, err = b.add(data, name)
	return err
}

// Parse reads a list of entries, or one entry, from r.
func Parse(r io.Reader) (Batch, error) {
	var b Batch
	data, err := readText(r)
	if err == nil {
		_, err = b.add(data, "")
	}
	return b, err
}

func readText(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), MaxBytes+1))
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("it is larger than %d MiB", MaxBytes>>20)
	}
	return data, err
}

// add takes a list answer, an array, one entry or one server.json, and returns
// the list's next cursor.
func (b *Batch) add(data []byte, file string) (cursor string, err error) {
	var page struct {
		Servers      entryList
		Server, Name json.RawMessage
		Metadata     struct{ NextCursor string }
	}
	var target any = &page
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("[")) {
		target = &page.Servers
	}
	err = json.Unmarshal(data, target)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n"))
		return "", fmt.Errorf("line %d is not valid JSON: %w", line, err)
	}
	switch {
	case errors.Is(err, errTooMany):
		return "", err
	case page.Servers != nil:
	case page.Server != nil || page.Name != nil:
		// A file's only entry fails as the file does, so its last good copy serves.
		entry, err := serverjson.ParseEntry(data)
		if entry.File = file; err == nil {
			b.Entries = append(b.Entries, entry)
		}
		return "", err
	case !isEmptyList(data):
		return "", errors.New(`it holds neither a server.json nor a list of them under "servers"`)
	}
	for i, raw := range page.Servers {
		entry, err := serverjson.ParseEntry(raw)
		if entry.File = file; err != nil {
			b.Problems = append(b.Problems, strings.TrimPrefix(fmt.Sprintf("%s: entry %d%s: %v", file, i+1, label(raw), err), ": "))
			continue
		}
		b.Entries = append(b.Entries, entry)
	}
	return page.Metadata.NextCursor, nil
}

// An entryList stops at the limit, before millions of tiny entries fill memory.
type entryList []json.RawMessage

func (l *entryList) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if open, err := decoder.Token(); open != json.Delim('[') {
		return err
	}
	for *l = (entryList{}); decoder.More(); {
		if len(*l) == MaxEntries {
			return errTooMany
		}
		var entry json.RawMessage
		if err := decoder.Decode(&entry); err != nil {
			return err
		}
		*l = append(*l, entry)
	}
	return nil
}

// isEmptyList recognises {"servers": null}, as registries written in Go send it.
func isEmptyList(data []byte) bool {
	var page struct{ Servers json.RawMessage }
	return json.Unmarshal(data, &page) == nil && slices.Equal(page.Servers, []byte("null"))
}

// label names an entry that did not parse, if it can.
func label(raw []byte) string {
	var entry struct {
		Name   string
		Server struct{ Name string }
	}
	_ = json.Unmarshal(raw, &entry) // whatever was read will do
	if name := entry.Server.Name + entry.Name; name != "" {
		return fmt.Sprintf(" (%.200q)", name)
	}
	return ""
}
