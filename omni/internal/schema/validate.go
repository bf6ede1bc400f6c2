package schema

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

const (
	maxProblems = 5
	// maxBranches bounds the schemas that apply to one value. A few nested
	// alternatives that refer to each other can multiply past any deadline.
	maxBranches = 5000
)

// Validator checks arguments against one schema.
type Validator struct{ schema *jsonschema.Schema }

// Compile reads a schema in any dialect from draft-04 to 2020-12. It loads
// nothing from files or the network.
func Compile(schema []byte) (*Validator, error) {
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	if err != nil {
		return nil, err
	}
	if tooBranched(parse(schema)) {
		return nil, fmt.Errorf("more than %d alternatives apply to one value", maxBranches)
	}
	c := jsonschema.NewCompiler()
	c.UseLoader(jsonschema.SchemeURLLoader{})
	c.UseRegexpEngine(compilePattern)
	for _, name := range formats {
		c.RegisterFormat(&jsonschema.Format{Name: name, Validate: func(any) error { return nil }})
	}
	const location = "omni:///tool.json"
	if err := c.AddResource(location, doc); err != nil {
		return nil, err
	}
	compiled, err := c.Compile(location)
	if err != nil {
		return nil, err
	}
	return &Validator{compiled}, nil
}

// formats are left to the server: most are laxer than the standard, and Omni
// must not refuse what the server would take.
var formats = []string{
	"date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "iri", "iri-reference",
	"json-pointer", "period", "relative-json-pointer", "semver", "time", "uri", "uri-reference", "uri-template", "uuid",
}

// compilePattern leaves to the server the expressions that Go cannot run, such as look-aheads.
func compilePattern(pattern string) (jsonschema.Regexp, error) {
	if re, err := regexp.Compile(pattern); err == nil {
		return re, nil
	}
	return regexp.MustCompile(""), nil
}

func tooBranched(root *object) bool {
	counts := map[*object]int{}
	var count func(*object) int
	count = func(schema *object) int {
		if n, seen := counts[schema]; seen || schema == nil {
			return n
		}
		counts[schema] = 1
		parts := slices.Concat(schema.list("allOf"), schema.list("anyOf"), schema.list("oneOf"),
			[]any{root.resolve(schema.text("$ref")), schema.get("not"), schema.get("if"), schema.get("then"), schema.get("else")})
		n := 1
		for _, part := range objects(parts) {
			n = min(n+count(part), maxBranches+1)
		}
		counts[schema] = n
		return n
	}
	over := false
	walk(root, func(schema *object) { over = over || count(schema) > maxBranches })
	return over
}

// Validate names each field that is wrong. Numbers in args are json.Number.
// The error never repeats a value, which may be a secret.
func (v *Validator) Validate(args map[string]any) error {
	var invalid *jsonschema.ValidationError
	if err := v.schema.Validate(args); !errors.As(err, &invalid) {
		return err
	}
	// Models write null for an optional argument that they leave out, and many servers take that.
	given := maps.Clone(args)
	if maps.DeleteFunc(given, func(_ string, value any) bool { return value == nil }); len(given) < len(args) && v.schema.Validate(given) == nil {
		return nil
	}
	problems := describe(invalid)
	slices.Sort(problems)
	problems = slices.Compact(problems)
	if len(problems) > maxProblems {
		problems = append(problems[:maxProblems], fmt.Sprintf("and %d more", len(problems)-maxProblems))
	}
	return errors.New(strings.Join(problems, "; "))
}

func describe(e *jsonschema.ValidationError) []string {
	var problems []string
	for _, cause := range e.Causes {
		problems = append(problems, describe(cause)...)
	}
	switch e.ErrorKind.(type) {
	case *kind.AnyOf, *kind.OneOf:
		if problems != nil {
			return []string{strings.Join(slices.Compact(problems), ", or ")}
		}
	}
	if problems != nil {
		return problems
	}
	text := e.ErrorKind.LocalizedString(message.NewPrinter(language.English))
	if pattern, ok := e.ErrorKind.(*kind.Pattern); ok {
		text = "must match " + pattern.Want
	}
	if len(e.InstanceLocation) > 0 {
		text = strings.Join(e.InstanceLocation, ".") + ": " + text
	}
	return []string{text}
}
