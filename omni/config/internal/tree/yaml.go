package tree

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

func parseYAML(data []byte) (*Node, *Error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	root := &Node{Kind: Null, Line: 1}
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, yamlError(err, data)
		}
		n, err := new(yamlReader).read(document.Content[0], 0)
		switch {
		case err != nil:
			return nil, err
		case n.Kind == Null:
		case root.Kind != Null:
			return nil, Errorf(document.Line, "a second YAML document starts here: remove the --- line")
		default:
			root = n
		}
	}
}

func yamlError(err error, data []byte) *Error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if _, anchor, ok := strings.Cut(message, "unknown anchor '"); ok {
		anchor, _, _ = strings.Cut(anchor, "'")
		before, _, _ := bytes.Cut(data, []byte("*"+anchor))
		return Errorf(1+bytes.Count(before, []byte("\n")), "invalid YAML: put quotes around a value that starts with *")
	}
	line := 0
	if _, err := fmt.Sscanf(message, "line %d:", &line); err == nil {
		_, message, _ = strings.Cut(message, ": ")
	}
	return Errorf(line, "invalid YAML: %s; %s", message, yamlHint(message))
}

func yamlHint(message string) string {
	switch {
	case strings.Contains(message, "tab character"), strings.Contains(message, "cannot start any token"):
		return "indent with spaces, not tabs, and put quotes around a value that starts with @, % or `"
	case strings.Contains(message, "expected ','"):
		return `inside [ ] and { }, put quotes around a value such as "${VAR}"`
	case strings.Contains(message, "escape"), strings.Contains(message, "hexdecimal"):
		return "put a Windows path in single quotes"
	default:
		return "check the indentation from here on, and put quotes around a value that holds : or starts with *"
	}
}

type yamlReader struct{ budget }

func (r *yamlReader) read(y *yaml.Node, depth int) (*Node, *Error) {
	if err := r.spend(y.Line, depth); err != nil {
		return nil, err
	}
	if y.Kind == yaml.AliasNode {
		return r.read(y.Alias, depth+1)
	}
	if y.Style&yaml.TaggedStyle != 0 && y.ShortTag() != "!!str" {
		return nil, Errorf(y.Line, "YAML tags are not supported: put quotes around a value that starts with !")
	}
	switch y.Kind {
	case yaml.MappingNode:
		return r.readMap(y, depth)
	case yaml.SequenceNode:
		n := &Node{Kind: List, Line: y.Line}
		for _, item := range y.Content {
			child, err := r.read(item, depth+1)
			if err != nil {
				return nil, err
			}
			n.Children = append(n.Children, child)
		}
		return n, nil
	default:
		return &Node{Kind: scalarKind(y), Line: y.Line, Text: y.Value}, nil
	}
}

func scalarKind(y *yaml.Node) Kind {
	switch tag := y.ShortTag(); {
	case tag == "!!null":
		return Null
	case tag == "!!bool":
		return Bool
	case tag == "!!int", tag == "!!float", y.Style == 0 && IsJSONNumber(y.Value):
		return Number
	default:
		return String
	}
}

func (r *yamlReader) readMap(y *yaml.Node, depth int) (*Node, *Error) {
	n := &Node{Kind: Map, Line: y.Line}
	var merged []*Node
	for i := 0; i < len(y.Content); i += 2 {
		key := y.Content[i]
		if key.Kind != yaml.ScalarNode {
			return nil, Errorf(key.Line, "a key must be text: put quotes around it")
		}
		child, err := r.read(y.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		child.Key, child.Line = key.Value, key.Line
		switch {
		case key.ShortTag() != "!!merge":
			n.Children = append(n.Children, child)
		case child.Kind == List:
			merged = append(merged, child.Children...)
		default:
			merged = append(merged, child)
		}
	}
	if err := checkUnique(n.Children); err != nil {
		return nil, err
	}
	return n, merge(n, merged)
}

// merge applies YAML's << key: the map's own members win, then earlier sources.
func merge(n *Node, sources []*Node) *Error {
	has := make(map[string]bool, len(n.Children))
	for _, member := range n.Children {
		has[member.Key] = true
	}
	for _, source := range sources {
		if source.Kind != Map {
			return Errorf(source.Line, "<< takes an alias of keys and values, such as <<: *common")
		}
		for _, member := range source.Children {
			if !has[member.Key] {
				has[member.Key] = true
				n.Children = append(n.Children, member)
			}
		}
	}
	return nil
}
