// Package serverjson reads server.json documents and the registry entries that
// carry them. Documents are kept as they were written, so fields that this
// package does not know survive.
package serverjson

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxDocumentBytes bounds one server.json.
const MaxDocumentBytes = 256 << 10

// PublisherKey is the key of _meta that belongs to the publisher.
const PublisherKey = "io.modelcontextprotocol.registry/publisher-provided"

// Document is one version of one server. It is immutable.
type Document struct {
	Name        string                     `json:"name"`
	Title       string                     `json:"title"`
	Description string                     `json:"description"`
	Version     string                     `json:"version"`
	Remotes     []Transport                `json:"remotes"`
	Packages    []Package                  `json:"packages"`
	Meta        map[string]json.RawMessage `json:"_meta"`

	raw    json.RawMessage
	digest string
}

// Transport is a remote, or the way to a package once it runs.
type Transport struct {
	Type      string           `json:"type"`
	URL       string           `json:"url"`
	Headers   []Input          `json:"headers"`
	Variables map[string]Input `json:"variables"`
}

// Package is a program that a launcher downloads and runs.
type Package struct {
	RegistryType     string    `json:"registryType"`
	RegistryBaseURL  string    `json:"registryBaseUrl"`
	Identifier       string    `json:"identifier"`
	Version          string    `json:"version"`
	FileSHA256       string    `json:"fileSha256"`
	RuntimeHint      string    `json:"runtimeHint"`
	Transport        Transport `json:"transport"`
	RuntimeArguments []Input   `json:"runtimeArguments"`
	PackageArguments []Input   `json:"packageArguments"`
	Environment      []Input   `json:"environmentVariables"`
}

// Input is an argument, an environment variable, a header or a variable.
type Input struct {
	Type        string           `json:"type"`
	Name        string           `json:"name"`
	ValueHint   string           `json:"valueHint"`
	Description string           `json:"description"`
	Value       *string          `json:"value"`
	Default     *string          `json:"default"`
	Format      string           `json:"format"`
	Choices     []string         `json:"choices"`
	IsRequired  bool             `json:"isRequired"`
	IsSecret    bool             `json:"isSecret"`
	IsRepeated  bool             `json:"isRepeated"`
	Variables   map[string]Input `json:"variables"`
}

var namePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[a-zA-Z0-9.-]+/[a-zA-Z0-9._-]+$`)
})

// Parse reads a document that someone else published. It asks only for what
// identifies the server; see [Document.Check] for the rest.
func Parse(data []byte) (*Document, error) {
	if len(data) > MaxDocumentBytes {
		return nil, fmt.Errorf("the document is larger than %d KiB", MaxDocumentBytes>>10)
	}
	// Repeated keys are refused: readers would disagree on which one counts.
	raw := jsontext.Value(bytes.Clone(data))
	if err := raw.Format(); err != nil {
		return nil, fmt.Errorf("not valid JSON: %w", err)
	}
	type fields Document
	d := &Document{raw: json.RawMessage(raw), digest: Digest(raw)}
	if err := decode(raw, (*fields)(d)); err != nil {
		return nil, err
	}
	switch {
	case len(d.Name) > 200 || !namePattern().MatchString(d.Name):
		return nil, fmt.Errorf("the name %.200q is not of the form com.example/server", d.Name)
	case d.Version == "" || d.Version == "latest" || len(d.Version) > 255 || strings.ContainsFunc(d.Version, notPrintable):
		return nil, fmt.Errorf("%s: %.255q is not a version: give an exact one, such as 1.0.0", d.Name, d.Version)
	}
	return d, nil
}

func notPrintable(r rune) bool { return !unicode.IsPrint(r) }

// Digest identifies the document, whatever its spacing and key order.
func (d *Document) Digest() string { return d.digest }

// MarshalJSON returns the document as it was written, without spacing.
func (d *Document) MarshalJSON() ([]byte, error) { return d.raw, nil }

// UnmarshalJSON is [Parse].
func (d *Document) UnmarshalJSON(data []byte) error {
	parsed, err := Parse(data)
	if err == nil {
		*d = *parsed
	}
	return err
}

// Provided returns the publisher's value under key, or nil.
func (d *Document) Provided(key string) json.RawMessage { return d.provided()[key] }

func (d *Document) provided() map[string]json.RawMessage {
	var values map[string]json.RawMessage
	_ = json.Unmarshal(d.Meta[PublisherKey], &values) // anything but an object provides nothing
	return values
}

// Policies returns the publisher's policy blocks, in the order of their keys.
// A block that is a near miss, and so would go unenforced, is an error.
func (d *Document) Policies() ([]json.RawMessage, error) {
	for key := range d.Meta {
		if isPolicyKey(key) {
			return nil, fmt.Errorf("_meta has the policy %q at its top: move it under %q", key, PublisherKey)
		}
	}
	var blocks []json.RawMessage
	values := d.provided()
	for _, key := range sortedKeys(values) {
		if key == "policy" {
			return nil, errors.New(`the key "policy" needs a namespace: name it like "com.example.gateway/policy"`)
		}
		if isPolicyKey(key) {
			blocks = append(blocks, values[key])
		}
	}
	return blocks, nil
}

func isPolicyKey(key string) bool { return key == "policy" || strings.HasSuffix(key, "/policy") }

// Digest identifies a JSON value, whatever its spacing and key order. Numbers
// count as written, so that every digit does.
func Digest(value []byte) string {
	sum := sha256.Sum256(Canonical(value))
	return hex.EncodeToString(sum[:16])
}

// Canonical returns value with sorted keys and no spacing. A value that cannot
// be sorted, such as one with a repeated key, stays as it is.
func Canonical(value []byte) []byte {
	sorted := jsontext.Value(bytes.Clone(value))
	if sorted.Format(jsontext.ReorderRawObjects(true)) != nil {
		return value
	}
	return sorted
}
