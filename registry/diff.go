package registry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"omnimcp/registry/internal/scan"
	"omnimcp/registry/internal/serverjson"
)

// A Diff is a change as a reviewer sees it.
type Diff struct {
	// Text is a unified diff, with hidden characters spelled out.
	Text string
	// Findings are what a scan of the new text found.
	Findings []string
}

// ToolsDiff compares definitions, by name, with the approved ones. owners
// returns the other servers that have a tool with a name like the given one.
func (r *Record) ToolsDiff(tools map[string]json.RawMessage, owners func(name string) []string) Diff {
	var d Diff
	approved := r.State().Tools
	names := slices.AppendSeq(slices.Collect(maps.Keys(approved)), maps.Keys(tools))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if tools[name] != nil && r.Approves(name, tools[name]) {
			continue
		}
		var old json.RawMessage
		if r != nil {
			old = r.stored.Definitions[approved[name]]
		}
		d.Text += compare(name, old, tools[name])
		if tools[name] == nil {
			continue
		}
		d.Findings = append(d.Findings, Scan(name, tools[name])...)
		if others := owners(name); len(others) > 0 && old == nil {
			d.Findings = append(d.Findings, fmt.Sprintf("%s: %s: has the name of a tool of %s", scan.Printable(name), scan.Shadowing, strings.Join(others[:min(len(others), 3)], ", ")))
		}
	}
	return d
}

// EditDiff compares an edit with the one in force.
func (r *Record) EditDiff(edit Edit) Diff {
	return DocumentDiff("edit", json.RawMessage(describe(r.State().Edit)), json.RawMessage(describe(edit)))
}

// DocumentDiff compares two JSON values, of which the old one may be nil.
func DocumentDiff(label string, old, next json.RawMessage) Diff {
	return Diff{Text: compare(label, old, next), Findings: Scan(label, next)}
}

// Scan looks through a definition for hidden characters, instructions aimed at
// the model, credentials and misleading names. A clean scan proves nothing.
func Scan(name string, definition json.RawMessage) (findings []string) {
	for _, f := range append(scan.Name(name), scan.JSON(definition)...) {
		findings = append(findings, fmt.Sprintf("%s%s: %s: %s", scan.Printable(name), f.Where, f.Kind, f.Detail))
	}
	return findings
}

// FoldName is equal for names that a model would take for one another.
func FoldName(name string) string { return scan.Fold(name) }

func compare(label string, old, next json.RawMessage) string {
	label = strings.ReplaceAll(label, "\n", " ")
	return scan.Printable(udiff.Unified(label+" (approved)", label+" (new)", indent(old), indent(next)))
}

func indent(value json.RawMessage) string {
	var out bytes.Buffer
	if value == nil || json.Indent(&out, serverjson.Canonical(value), "", "  ") != nil {
		return string(value)
	}
	return out.String() + "\n"
}

func describe(v any) string {
	data, _ := marshal(v) // its raw parts were checked when they were read
	return string(serverjson.Canonical(data))
}
