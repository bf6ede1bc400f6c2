package redact

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// maxLayers bounds JSON inside strings inside JSON.
const maxLayers = 8

// A pass is one run of a Redactor over the parts of a result.
type pass struct {
	*Redactor
	// found gathers the values of masked fields. known is an earlier pass's.
	found, known *valueSet
	count        int
	layers       int
	err          error
}

// value masks text that has to be JSON.
func (p *pass) value(data string) string {
	masked, err := p.json(data)
	p.err = errors.Join(p.err, err)
	return masked
}

// text masks a string of any form.
func (p *pass) text(text string) string {
	if len(p.patterns) == 0 && p.known == nil && !hasSyntax(text) {
		return text
	}
	if start := strings.TrimLeft(text, " \t\r\n"); len(start) > 1 && strings.IndexByte(`{["`, start[0]) >= 0 {
		if p.layers == maxLayers {
			p.err = errors.New("it holds JSON inside strings, too many layers deep")
			return Mask
		}
		p.layers++
		count := p.count
		masked, err := p.json(text)
		if p.layers--; err == nil {
			return masked
		}
		p.count = count
	}
	text = p.prose(text)
	if plain := unescape(text); plain != text {
		// JSON within a sentence may spell a value with escapes.
		count := p.count
		if masked := p.prose(plain); p.count > count {
			return masked
		}
	}
	return text
}

// hasSyntax is false for most keys and values: text that holds no label, no
// member of an object and no escape, so that no field can be in it.
func hasSyntax(text string) bool {
	for i := range len(text) {
		if c := text[i]; c == ':' || c == '=' || c == '>' || c == '\\' {
			return true
		}
	}
	return false
}

func (p *pass) prose(text string) string {
	text = p.labelled(text)
	for _, pattern := range p.patterns {
		text = p.replace(text, pattern.find(text))
	}
	return p.replace(text, p.known.find(text))
}

// A span is the start and end of something to mask.
type span [2]int

func (p *pass) replace(text string, spans []span) string {
	e := edit{source: text}
	for _, s := range spans {
		if text[s[0]:s[1]] != Mask {
			e.put(s, Mask)
			p.count++
		}
	}
	return e.String()
}

// An edit copies its source only if something is replaced.
type edit struct {
	source string
	out    strings.Builder
	done   int
}

func (e *edit) put(s span, text string) {
	if e.done == 0 {
		e.out.Grow(len(e.source) + len(text))
	}
	e.out.WriteString(e.source[e.done:s[0]])
	e.out.WriteString(text)
	e.done = s[1]
}

func (e *edit) String() string {
	if e.done == 0 {
		return e.source
	}
	return e.out.String() + e.source[e.done:]
}

// A scanner yields the strings and numbers of JSON as slices of it.
type scanner struct {
	jsontext.Decoder
	buffer bytes.Buffer
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

func scan(data string) *scanner {
	s := scanners.Get().(*scanner)
	s.buffer.Reset()
	s.buffer.WriteString(data)
	s.Reset(&s.buffer, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return s
}

// next skips to a string or a number. It ends with io.EOF.
func (s *scanner) next() (at span, isName bool, err error) {
	for kind := s.PeekKind(); kind != '"' && kind != '0'; kind = s.PeekKind() {
		if _, err := s.ReadToken(); err != nil {
			return span{}, false, err
		}
	}
	at, err = s.whole()
	parent, n := s.StackIndex(s.StackDepth())
	return at, parent == '{' && n%2 == 1, err
}

// whole reads one value of any kind.
func (s *scanner) whole() (span, error) {
	raw, err := s.ReadValue()
	end := int(s.InputOffset())
	return span{end - len(raw), end}, err
}

// json masks one JSON value, or several in a row.
func (p *pass) json(data string) (string, error) {
	if p.known != nil && !strings.Contains(data, `\`) && p.known.find(data) == nil {
		return data, nil
	}
	s := scan(data)
	defer scanners.Put(s)
	e := edit{source: data}
	var name string
	for {
		at, isName, err := s.next()
		if errors.Is(err, io.EOF) && s.StackDepth() == 0 {
			return e.String(), nil
		} else if err != nil {
			return "", err
		}
		text := unquote(data[at[0]:at[1]])
		if masked := p.scalar(text, name, isName); masked != text {
			e.put(at, quote(masked))
		}
		if name = ""; isName {
			name = text
		}
		if !isName || !p.hides(name) {
			continue
		}
		if at, err = s.whole(); err != nil {
			return "", err
		}
		if value := data[at[0]:at[1]]; value != `"`+Mask+`"` {
			p.found.addJSON(value)
			e.put(at, `"`+Mask+`"`)
			p.count++
		}
		name = ""
	}
}

// scalar masks a string or a number, whose member's name may say what it is.
func (p *pass) scalar(text, name string, isName bool) string {
	switch {
	case isName && p.known != nil && !strings.ContainsAny(text, "@ +0123456789"):
		return text // a key that is a mere word stays, or nothing could be selected
	case isName:
	case p.phones && countDigits(text) >= minPhoneDigits && isPhoneName(name):
		p.found.add(text)
		p.count++
		return Mask
	case p.known == nil && !p.hasOwnPatterns() && isIDName(name) && countDigits(text) == len(text):
		return text // one id in ten passes for a card number
	}
	return p.text(text)
}

// hides reports whether a field's whole value is masked.
func (p *pass) hides(name string) bool {
	if len(p.fields) == 0 && !p.secrets {
		return false
	}
	var buffer [64]byte
	folded := fold(buffer[:0], name)
	return p.fields[string(folded)] || p.secrets && isSecretName(folded)
}

func unquote(token string) string {
	switch {
	case token[0] != '"':
		return token
	case strings.IndexByte(token, '\\') < 0:
		return token[1 : len(token)-1]
	}
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(token)), token) // invalid UTF-8 is replaced
	return string(text)
}

func quote(text string) string {
	quoted, _ := jsontext.AppendQuote(make([]byte, 0, len(text)+len(text)/4), text) // invalid UTF-8 is replaced
	return string(quoted)
}
