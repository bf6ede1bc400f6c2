package projection

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// newTokenizer reads input in place, and is as lenient as jq.
func newTokenizer(input []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(input), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// unquote returns the text of a JSON string that the tokenizer has accepted.
func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // it only objects to invalid UTF-8, which it replaces
	return text
}

// decode builds gojq's form of the parts of input that keep selects, and lists
// the paths that selected nothing. Numbers stay text, so no digit is lost.
func decode(input []byte, keep *selection) (value any, unmatched []string, err error) {
	d := decoder{tokens: newTokenizer(input), reached: map[*selection]bool{}, names: map[string]string{}}
	if value, err = d.value(keep); err != nil {
		return nil, nil, err
	}
	if _, err := d.tokens.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, nil, errors.New("text follows the first value")
	}
	if keep != nil {
		unmatched = keep.unmatched(d.reached)
		slices.Sort(unmatched)
	}
	return value, unmatched, nil
}

type decoder struct {
	tokens  *jsontext.Decoder
	reached map[*selection]bool
	names   map[string]string // records repeat their keys, so each is allocated once
}

// value decodes the next value. A scalar has no keys to keep, and becomes null
// unless keep is nil.
func (d *decoder) value(keep *selection) (any, error) {
	switch d.tokens.PeekKind() {
	case '{':
		return d.object(keep)
	case '[':
		return d.array(keep)
	}
	raw, err := d.tokens.ReadValue()
	if err != nil || keep != nil {
		return nil, err
	}
	switch raw.Kind() {
	case '"':
		return string(unquote(raw)), nil
	case '0':
		return json.Number(raw), nil
	case 'n':
		return nil, nil
	}
	return raw.Kind() == 't', nil
}

func (d *decoder) array(keep *selection) (any, error) {
	if _, err := d.tokens.ReadToken(); err != nil {
		return nil, err
	}
	array := []any{}
	for d.tokens.PeekKind() != ']' {
		element, err := d.value(keep)
		if err != nil {
			return nil, err
		}
		array = append(array, element)
	}
	_, err := d.tokens.ReadToken()
	return array, err
}

func (d *decoder) object(keep *selection) (any, error) {
	if _, err := d.tokens.ReadToken(); err != nil {
		return nil, err
	}
	object := map[string]any{}
	for d.tokens.PeekKind() != '}' {
		quoted, err := d.tokens.ReadValue()
		if err != nil {
			return nil, err
		}
		key := d.intern(unquote(quoted))
		if within, wanted := d.descend(keep, key); wanted {
			object[key], err = d.value(within)
		} else {
			_, err = d.tokens.ReadValue()
		}
		if err != nil {
			return nil, err
		}
	}
	_, err := d.tokens.ReadToken()
	return object, err
}

// descend reports whether keep wants the value of key, which comes next, and
// what to keep within it.
func (d *decoder) descend(keep *selection, key string) (within *selection, wanted bool) {
	if keep == nil {
		return nil, true
	}
	within = keep.keys[key]
	if within == nil {
		return nil, false
	}
	if len(within.paths) > 0 {
		d.reached[within] = true
		return nil, true
	}
	// Showing a string or number as null would misreport it, so it is left out.
	kind := d.tokens.PeekKind()
	return within, kind == '{' || kind == '[' || kind == 'n'
}

func (d *decoder) intern(key []byte) string {
	const maxNames = 1024
	name, known := d.names[string(key)]
	if !known {
		name = string(key)
		if len(d.names) < maxNames {
			d.names[name] = name
		}
	}
	return name
}
