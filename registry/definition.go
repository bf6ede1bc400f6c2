package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"omnimcp/registry/internal/launch"
	"omnimcp/registry/internal/serverjson"
)

const definitionKey = "dev.omnimcp/definition"

// A Definition is an API description on this machine, from which a server's
// tools are generated.
type Definition struct {
	// Either OpenAPI or Proto is the path of a file. Imports are sought under Root.
	OpenAPI string `json:"openapi,omitempty"`
	Proto   string `json:"proto,omitempty"`
	Root    string `json:"root,omitempty"`
	// URL is the service's address, if the file gives one.
	URL string `json:"url,omitempty"`
	// Digest changes with the tools.
	Digest string `json:"digest"`
}

// definition is honoured only in what Propose stored: a published document must
// not make the gateway read its files.
func (e *Entry) definition() *Definition {
	d := new(Definition)
	if e.Source != "" || e.stored.File == "" || json.Unmarshal(e.stored.Document.Provided(definitionKey), d) != nil {
		return nil
	}
	return d
}

func (d *Definition) plan(s Settings) (Plan, error) {
	address := cmp.Or(s.Variables["url"], d.URL)
	if !strings.Contains(address, "://") {
		return Plan{}, errors.New("it needs the variable url: the service's address, such as https://orders.internal")
	}
	shown := launch.Plan{URL: serverjson.MaskURL(address), Transport: "tools from " + cmp.Or(d.OpenAPI, d.Proto)}
	return Plan{URL: address, Headers: s.Headers, Definition: d, Shown: shown.String(), Risks: shown.Risks()}, nil
}

// Propose stores a server for a definition, to be reviewed. It returns nil if
// the latest version has that definition already.
func (r *Registry) Propose(ctx context.Context, by, name, description string, d Definition) (*Entry, error) {
	if latest := r.Entry(name, ""); latest != nil && latest.definition() != nil && *latest.definition() == d && !latest.Deprecated {
		return nil, nil
	}
	versions, _ := r.versions(name)
	if runes := []rune(strings.Join(strings.Fields(description), " ")); len(runes) > 100 {
		description = string(runes[:99]) + "…"
	}
	document, err := marshal(map[string]any{
		"name": name, "description": description, "version": fmt.Sprintf("%d.0.0", len(versions)+1),
		"_meta": map[string]any{serverjson.PublisherKey: map[string]any{definitionKey: d}},
	})
	if err != nil {
		return nil, err
	}
	doc, err := serverjson.Parse(document)
	if err != nil {
		return nil, refuse(fs.ErrInvalid, "%v", err)
	}
	return r.store(ctx, by, "propose", serverjson.Entry{Document: doc, File: cmp.Or(d.OpenAPI, d.Proto)})
}

// Proposed returns the servers whose definitions were found under root.
func (r *Registry) Proposed(root string) (names []string) {
	for _, name := range r.Names() {
		if e := r.Entry(name, ""); e != nil && !e.Deprecated && e.definition() != nil && e.definition().Root == root {
			names = append(names, name)
		}
	}
	return names
}
