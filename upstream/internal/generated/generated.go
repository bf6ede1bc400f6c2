// Package generated makes tools of the operations of an OpenAPI document and the
// methods of a gRPC service, and translates calls to HTTP and gRPC.
package generated

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

const (
	maxNameBytes = 128
	// A schema is spelled out this far. Beyond that any value passes, and the
	// service itself checks it.
	maxDepth = 8
	maxNodes = 600
)

// An API is a set of tools. It is immutable.
type API struct {
	Title, Description, Version string
	// URL is the address that the definition gives, if it does.
	URL   string
	Tools []Tool

	byName map[string]int
}

// A Tool is one operation.
type Tool struct {
	Name, Title, Description string
	InputSchema, Annotations json.RawMessage

	call func(context.Context, json.RawMessage) (*Answer, error)
}

// An Answer is a tool's result: one block of MCP content.
type Answer struct {
	Block   json.RawMessage
	IsError bool
}

// Unsent wraps an error after which the service has surely not acted.
type Unsent struct{ error }

func (u Unsent) Unwrap() error { return u.error }

// Call runs a tool.
func (a *API) Call(ctx context.Context, name string, args json.RawMessage) (*Answer, error) {
	i, ok := a.byName[name]
	if !ok {
		return nil, Unsent{errors.New("its definition no longer has this tool")}
	}
	return a.Tools[i].call(ctx, args)
}

// add gives the tool a name that MCP allows and no other has.
func (a *API) add(t Tool) {
	if a.byName == nil {
		a.byName = map[string]int{}
	}
	base := toolName(t.Name)
	t.Name = base
	for n := 2; t.Name == "" || a.has(t.Name); n++ {
		t.Name = fmt.Sprintf("%s_%d", base, n)
	}
	a.byName[t.Name], a.Tools = len(a.Tools), append(a.Tools, t)
}

// toolName keeps what MCP allows in a name, which may be nothing.
func toolName(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_", r)
	})
	return fmt.Sprintf("%.*s", maxNameBytes-8, strings.Join(words, "_"))
}

func (a *API) has(name string) bool {
	_, ok := a.byName[name]
	return ok
}

type object = map[string]any

func encode(v any) json.RawMessage {
	var out strings.Builder
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	if enc.Encode(v) != nil { // such as a default of NaN in YAML
		return json.RawMessage(`{"type":"object"}`)
	}
	return json.RawMessage(strings.TrimSpace(out.String()))
}

func text(text string, isError bool) *Answer {
	return &Answer{encode(struct {
		Type string `json:"type"`
		Text string `json:"text"`
	}{"text", text}), isError}
}

var (
	reads    = json.RawMessage(`{"readOnlyHint":true}`)
	writes   = json.RawMessage(`{"readOnlyHint":false,"destructiveHint":false}`)
	destroys = json.RawMessage(`{"readOnlyHint":false,"destructiveHint":true}`)
)

func described(schema object, description string) object {
	if description = strings.TrimSpace(description); description != "" {
		schema["description"] = description
	}
	return schema
}
