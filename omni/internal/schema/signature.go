package schema

import (
	"fmt"
	"slices"
	"strings"
)

const (
	maxSteps = 2000 // schemas followed for one signature, however they refer to each other
	maxDepth = 2    // levels of nested objects that are spelled out
)

// parameter is one property of an object schema.
type parameter struct {
	name     string
	required bool
	schema   *object
}

// signer writes TypeScript-like types, which models read at a fraction of the
// cost of JSON Schema.
type signer struct {
	root      *object
	steps     int
	maxValues int  // of an enum
	shortened bool // something that a caller may need was left out
}

// Signature describes a tool's parameters in about maxLen bytes, as in
// (owner: string, state?: "open"|"closed"). It gives up detail before it gives
// up parameters, and optional parameters before required ones. A signature
// that lost something ends with a note that says so.
func Signature(schema []byte, maxLen int) string {
	root := parse(schema)
	var parts []string
	for _, detail := range []struct{ depth, values int }{{maxDepth, 50}, {1, 8}, {0, 4}} {
		s := &signer{root: root, maxValues: detail.values}
		parts = s.members(root, detail.depth)
		if text := "(" + strings.Join(parts, ", ") + ")"; len(text) <= maxLen {
			if s.shortened {
				return text + shortenedNote
			}
			return text
		}
	}
	kept, length := 0, 0
	for kept < len(parts) && length+len(parts[kept])+2 <= maxLen {
		length += len(parts[kept]) + 2
		kept++
	}
	return "(" + strings.Join(append(parts[:kept:kept], fmt.Sprintf("…%d more", len(parts)-kept)), ", ") + ")" + shortenedNote
}

const shortenedNote = " shortened, see get_tool_schema"

// Parameters returns the names of a tool's parameters.
func Parameters(schema []byte) []string {
	root := parse(schema)
	var names []string
	for _, p := range (&signer{root: root}).parameters(root) {
		names = append(names, p.name)
	}
	return names
}

// members describes each property of an object, the required ones first.
func (s *signer) members(schema *object, depth int) []string {
	var required, optional []string
	for _, p := range s.parameters(schema) {
		if p.required {
			required = append(required, quoteName(p.name)+": "+s.typeOf(p.schema, depth))
		} else {
			optional = append(optional, quoteName(p.name)+"?: "+s.typeOf(p.schema, depth))
		}
	}
	return append(required, optional...)
}

// parameters gathers the properties of a schema and of those it is made from.
// A property of just one alternative counts as optional.
func (s *signer) parameters(schema *object) []parameter {
	var all []parameter
	position := map[string]int{}
	required := map[string]bool{}
	var gather func(*object, bool)
	gather = func(schema *object, binding bool) {
		if !s.step(schema) {
			return
		}
		for _, name := range schema.child("properties").names() {
			if _, seen := position[name]; !seen {
				position[name] = len(all)
				all = append(all, parameter{name: name, schema: schema.child("properties").child(name)})
			}
		}
		for _, name := range schema.list("required") {
			if name, ok := name.(string); ok && binding {
				required[name] = true
			}
		}
		gather(s.target(schema), binding)
		for _, part := range objects(schema.list("allOf")) {
			gather(part, binding)
		}
		for _, alternative := range alternatives(schema) {
			s.shortened = true
			gather(alternative, false)
		}
	}
	gather(schema, true)
	for i := range all {
		all[i].required = required[all[i].name]
	}
	return all
}

func (s *signer) step(schema *object) bool {
	s.steps++
	if s.steps > maxSteps {
		s.shortened = true
	}
	return schema != nil && s.steps <= maxSteps
}

func (s *signer) target(schema *object) *object {
	target, _ := s.root.resolve(schema.text("$ref")).(*object)
	return target
}

func (s *signer) typeOf(schema *object, depth int) string {
	return union(s.types(schema, depth))
}

// types returns the alternatives that a schema allows.
func (s *signer) types(schema *object, depth int) []string {
	if !s.step(schema) {
		return nil
	}
	if value := schema.get("const"); value != nil {
		return s.values([]any{value})
	}
	if values := schema.list("enum"); len(values) > 0 {
		return s.values(values)
	}
	if target := s.target(schema); target != nil {
		return s.types(target, depth)
	}
	if parts := objects(schema.list("allOf")); len(parts) == 1 && schema.get("properties") == nil {
		return s.types(parts[0], depth)
	}
	var types []string
	if schema.get("properties") == nil {
		for _, alternative := range alternatives(schema) {
			types = append(types, s.types(alternative, depth)...)
		}
	}
	if len(types) > 0 {
		return types
	}
	for _, name := range typeNames(schema) {
		types = append(types, s.named(name, schema, depth))
	}
	return types
}

func (s *signer) named(name string, schema *object, depth int) string {
	switch name {
	case "array":
		item := s.typeOf(schema.child("items"), depth)
		if strings.Contains(item, "|") && !strings.HasPrefix(item, "{") {
			item = "(" + item + ")"
		}
		return item + "[]"
	case "object":
		if depth == 0 {
			s.shortened = s.shortened || len(s.parameters(schema)) > 0
		} else if members := s.members(schema, depth-1); len(members) > 0 {
			return "{" + strings.Join(members, ", ") + "}"
		}
		return name
	case "string", "number", "integer", "boolean", "null":
		return name
	}
	return "any"
}

func (s *signer) values(values []any) []string {
	var texts []string
	for _, v := range values[:min(len(values), s.maxValues)] {
		texts = append(texts, string(appendJSON(nil, v)))
	}
	if len(values) > s.maxValues {
		s.shortened = true
		texts = append(texts, "…")
	}
	return texts
}

// union drops null beside other types: a caller leaves the parameter out instead.
func union(types []string) string {
	var distinct []string
	for _, t := range types {
		if !slices.Contains(distinct, t) && (t != "null" || len(types) == 1) {
			distinct = append(distinct, t)
		}
	}
	if len(distinct) == 0 {
		return "any"
	}
	return strings.Join(distinct, "|")
}

func typeNames(schema *object) []string {
	var names []string
	for _, t := range append([]any{schema.get("type")}, schema.list("type")...) {
		if name, ok := t.(string); ok {
			names = append(names, name)
		}
	}
	switch {
	case names != nil:
		return names
	case schema.get("properties") != nil, schema.get("allOf") != nil:
		return []string{"object"}
	case schema.get("items") != nil:
		return []string{"array"}
	}
	return nil
}

func alternatives(schema *object) []*object {
	return objects(slices.Concat(schema.list("anyOf"), schema.list("oneOf")))
}

func objects(values []any) []*object {
	var all []*object
	for _, v := range values {
		if o, ok := v.(*object); ok {
			all = append(all, o)
		}
	}
	return all
}

func quoteName(name string) string {
	if name == "" || strings.ContainsAny(name, " \t\r\n,:?(){}\"") {
		return string(appendJSON(nil, name))
	}
	return name
}
