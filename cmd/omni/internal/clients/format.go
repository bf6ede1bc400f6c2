package clients

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"
)

var byteOrderMark = []byte("\ufeff")

// A format edits one server in a file, and leaves the rest as it is, comments included.
type format struct {
	// edit replaces the entry under key, or removes it if value is nil.
	edit func(text []byte, key, name string, value any) ([]byte, error)
	// toJSON reads a whole file.
	toJSON func(text []byte) ([]byte, error)
}

func isTOML(path string) bool { return strings.EqualFold(filepath.Ext(path), ".toml") }

func formatOf(path string) format {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".toml":
		return format{editTOML, tomlToJSON}
	case ".json", ".jsonc":
		return format{editJSON, func(text []byte) ([]byte, error) { return hujson.Standardize(bytes.Clone(text)) }}
	}
	return format{edit: editYAML}
}

// set keeps a byte-order mark and Windows line endings.
func (f format) set(data []byte, key, name string, value any) ([]byte, error) {
	text, marked := bytes.CutPrefix(data, byteOrderMark)
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it is not UTF-8; save it as that, and try again")
	}
	windows := bytes.Contains(text, []byte("\r\n"))
	text, err := f.edit(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), key, name, value)
	if windows {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	if marked {
		text = slices.Concat(byteOrderMark, text)
	}
	return text, err
}

// servers returns the entries under key, as the client has them.
func (f format) servers(data []byte, key string) (map[string]any, error) {
	if data = bytes.TrimPrefix(data, byteOrderMark); len(bytes.TrimSpace(data)) == 0 {
		return nil, nil
	}
	data, err := f.toJSON(data)
	if err != nil {
		return nil, err
	}
	var root map[string]any
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	err = dec.Decode(&root)
	servers, _ := root[key].(map[string]any)
	return servers, err
}

func editJSON(text []byte, key, name string, value any) ([]byte, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		text = []byte("{}\n")
	}
	root, err := hujson.Parse(text)
	if err != nil {
		return nil, err
	}
	top, ok := root.Value.(*hujson.Object)
	if !ok {
		return nil, errors.New("it does not hold a JSON object")
	}
	unit := indentOf(top, "  ")
	if memberIndex(top, key) < 0 {
		if err := putMember(top, key, struct{}{}, "", unit); err != nil {
			return nil, err
		}
	}
	servers, ok := top.Members[memberIndex(top, key)].Value.Value.(*hujson.Object)
	if !ok {
		return nil, fmt.Errorf("its %s is not an object", key)
	}
	if i := memberIndex(servers, name); value == nil && i >= 0 {
		removeMember(servers, i)
	} else if value != nil {
		err = putMember(servers, name, value, unit, unit)
	}
	return root.Pack(), err
}

func memberIndex(o *hujson.Object, name string) int {
	return slices.IndexFunc(o.Members, func(m hujson.ObjectMember) bool { return m.Name.Value.(hujson.Literal).String() == name })
}

func indentOf(o *hujson.Object, otherwise string) string {
	if len(o.Members) > 0 {
		before := string(o.Members[0].Name.BeforeExtra)
		if i := strings.LastIndexByte(before, '\n'); i >= 0 && strings.TrimSpace(before[i:]) == "" {
			return before[i+1:]
		}
	}
	return otherwise
}

func putMember(o *hujson.Object, name string, value any, outer, unit string) error {
	indent := indentOf(o, outer+unit)
	var text bytes.Buffer
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	enc.SetIndent(indent, unit)
	if err := enc.Encode(value); err != nil {
		return err
	}
	parsed, err := hujson.Parse(bytes.TrimSpace(text.Bytes()))
	if i := memberIndex(o, name); i >= 0 {
		o.Members[i].Value.Value = parsed.Value
		return err
	}
	// A comment after the last member stays on that member's line.
	before := append(bytes.TrimRight(bytes.Clone(o.AfterExtra), " \t\n"), "\n"+indent...)
	parsed.BeforeExtra, o.AfterExtra = hujson.Extra(" "), hujson.Extra("\n"+outer)
	o.Members = append(o.Members, hujson.ObjectMember{Name: hujson.Value{BeforeExtra: before, Value: hujson.String(name)}, Value: parsed})
	return err
}

// removeMember keeps the comments before it, and leaves no trailing comma.
func removeMember(o *hujson.Object, i int) {
	comments := bytes.TrimRight(o.Members[i].Name.BeforeExtra, " \t\n")
	if len(comments) > 0 {
		comments = append(bytes.Clone(comments), '\n')
	}
	if o.Members = slices.Delete(o.Members, i, i+1); i < len(o.Members) {
		o.Members[i].Name.BeforeExtra = slices.Concat(comments, o.Members[i].Name.BeforeExtra)
		return
	}
	if o.AfterExtra = slices.Concat(comments, o.AfterExtra); i > 0 {
		o.AfterExtra, o.Members[i-1].Value.AfterExtra = slices.Concat(o.Members[i-1].Value.AfterExtra, o.AfterExtra), nil
	}
}

// editYAML only adds, which is all that Omni's own config needs.
func editYAML(text []byte, key, name string, value any) ([]byte, error) {
	var doc yaml.Node
	if err := yaml.Unmarshal(text, &doc); err != nil {
		return nil, err
	}
	var comments []byte
	if len(doc.Content) == 0 {
		comments, doc = text, yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	}
	child := func(parent *yaml.Node, key string) *yaml.Node {
		for i := 0; i < len(parent.Content); i += 2 {
			if parent.Content[i].Value == key {
				return parent.Content[i+1]
			}
		}
		parent.Kind, parent.Tag, parent.Style, parent.Value = yaml.MappingNode, "", 0, ""
		parent.Content = append(parent.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: key}, &yaml.Node{})
		return parent.Content[len(parent.Content)-1]
	}
	if err := child(child(doc.Content[0], key), name).Encode(value); err != nil {
		return nil, err
	}
	out := bytes.NewBuffer(comments)
	if len(comments) > 0 {
		out.WriteByte('\n')
	}
	enc := yaml.NewEncoder(out)
	enc.SetIndent(2)
	err := errors.Join(enc.Encode(&doc), enc.Close())
	return out.Bytes(), err
}
