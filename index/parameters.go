package index

import (
	"encoding/json"
	"maps"
	"slices"
)

// maxSchemaDepth is how far into nested objects parameters are read.
const maxSchemaDepth = 6

// parameters is the text of an input schema.
type parameters struct {
	names []string
	texts []string // descriptions and allowed values
}

func readParameters(schema json.RawMessage) parameters {
	var p parameters
	var root any
	if json.Unmarshal(schema, &root) == nil { // with a broken schema, the tool's other text still counts
		p.read(root, maxSchemaDepth)
	}
	return p
}

func (p *parameters) read(node any, depth int) {
	if depth == 0 {
		return
	}
	switch node := node.(type) {
	case string:
		p.texts = append(p.texts, node)
	case []any:
		for _, item := range node {
			p.read(item, depth-1)
		}
	case map[string]any:
		for _, keyword := range []string{"description", "const", "enum", "items", "anyOf", "oneOf", "allOf"} {
			p.read(node[keyword], depth-1)
		}
		for _, keyword := range []string{"properties", "$defs", "definitions"} {
			children, _ := node[keyword].(map[string]any)
			for _, name := range slices.Sorted(maps.Keys(children)) {
				p.names = append(p.names, name)
				p.read(children[name], depth-1)
			}
		}
	}
}
