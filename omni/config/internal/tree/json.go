package tree

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// ParseJSON reads UTF-8 JSON that may have comments and trailing commas.
func ParseJSON(data []byte) (*Node, *Error) {
	// The parser recurses once per bracket, without a limit of its own.
	if bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxNodes/4 {
		return nil, Errorf(1, "the file holds more than %d lists and objects", maxNodes/4)
	}
	// A comment on the last line needs its line break.
	value, err := hujson.Parse(append(slices.Clip(data), '\n'))
	if err != nil {
		return nil, jsonError(err)
	}
	r := jsonReader{data: data, line: 1}
	return r.read(value, 0)
}

func jsonError(err error) *Error {
	var line, column int
	_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column) // zero means unknown
	hint := "look for a missing comma, quote or bracket here or just before"
	if strings.Contains(err.Error(), "invalid literal") {
		hint = `text needs straight double quotes, and a backslash in it is written \\`
	}
	return Errorf(line, "invalid JSON at column %d: %s", column, hint)
}

type jsonReader struct {
	budget
	data         []byte
	offset, line int
}

// lineAt must be given offsets in order.
func (r *jsonReader) lineAt(offset int) int {
	r.line += bytes.Count(r.data[r.offset:offset], []byte("\n"))
	r.offset = offset
	return r.line
}

func (r *jsonReader) read(value hujson.Value, depth int) (*Node, *Error) {
	n := &Node{Line: r.lineAt(value.StartOffset)}
	if err := r.spend(n.Line, depth); err != nil {
		return nil, err
	}
	switch v := value.Value.(type) {
	case *hujson.Object:
		n.Kind = Map
		for _, member := range v.Members {
			line := r.lineAt(member.Name.StartOffset)
			child, err := r.read(member.Value, depth+1)
			if err != nil {
				return nil, err
			}
			child.Key, child.Line = member.Name.Value.(hujson.Literal).String(), line
			n.Children = append(n.Children, child)
		}
		return n, checkUnique(n.Children)
	case *hujson.Array:
		n.Kind = List
		for _, element := range v.Elements {
			child, err := r.read(element, depth+1)
			if err != nil {
				return nil, err
			}
			n.Children = append(n.Children, child)
		}
	case hujson.Literal:
		n.Kind, n.Text = literalKind(v), v.String()
	}
	return n, nil
}

func literalKind(literal hujson.Literal) Kind {
	switch literal.Kind() {
	case 'n':
		return Null
	case 't', 'f':
		return Bool
	case '0':
		return Number
	default:
		return String
	}
}
