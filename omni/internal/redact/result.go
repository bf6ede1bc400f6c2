package redact

import (
	"encoding/base64"
	"encoding/json"
	"unicode/utf8"

	"omnimcp/omni/internal/content"
)

// Result masks r in place, and returns how many values it masked. After an
// error, nothing of the result may be shown.
//
// A value that a field's name gave away is then masked wherever else it stands,
// such as in a sentence that sums up the structured copy.
func (r *Redactor) Result(result *content.Result) (masked int, err error) {
	if r == nil {
		return 0, nil
	}
	first := &pass{Redactor: r, found: &valueSet{}}
	first.result(result)
	if first.err != nil || first.found.empty() {
		return first.count, first.err
	}
	second := &pass{Redactor: &Redactor{}, known: first.found}
	second.result(result)
	return first.count + second.count, second.err
}

func (p *pass) result(r *content.Result) {
	r.Structured, r.Meta = p.raw(r.Structured), p.raw(r.Meta)
	for i, block := range r.Blocks {
		if block.Raw == nil {
			r.Blocks[i].Text = p.text(block.Text)
		} else {
			r.Blocks[i].Raw = p.envelope(block.Raw)
		}
	}
}

func (p *pass) raw(value json.RawMessage) json.RawMessage {
	if len(value) == 0 {
		return value
	}
	before := p.count
	if text := p.value(string(value)); p.count != before {
		return json.RawMessage(text)
	}
	return value
}

// envelope masks a content block. Its own keys are the protocol's, so a field
// called "name" or "data" does not name them.
func (p *pass) envelope(block json.RawMessage) json.RawMessage {
	var members map[string]json.RawMessage
	if json.Unmarshal(block, &members) != nil {
		return p.raw(block)
	}
	before := p.count
	kind := string(members["type"])
	for name, value := range members {
		switch {
		case name == "type", name == "data" && (kind == `"image"` || kind == `"audio"`):
		case name == "resource":
			members[name] = p.envelope(value)
		case name == "blob":
			members[name] = p.blob(value)
		default:
			members[name] = p.raw(value)
		}
	}
	if p.count == before {
		return block
	}
	return content.JSON(members)
}

// blob masks text that travels as base64.
func (p *pass) blob(value json.RawMessage) json.RawMessage {
	var data []byte
	if json.Unmarshal(value, &data) != nil {
		return p.raw(value)
	}
	if !utf8.Valid(data) {
		return value
	}
	return content.JSON(base64.StdEncoding.EncodeToString([]byte(p.text(string(data)))))
}
