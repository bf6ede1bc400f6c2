package redact

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// A label is at most this long, and has at most this many words.
const (
	maxLabelBytes = 80
	maxLabelWords = 3
)

// labelled masks the fields of text that is not JSON as a whole: JSON within a
// sentence, a Python dict, YAML, a query string, XML, or "Email: …".
func (p *pass) labelled(text string) string {
	if len(p.fields) == 0 && !p.secrets {
		return text
	}
	var spans []span
	for at := 0; ; {
		i := strings.IndexAny(text[at:], ":=>")
		if i < 0 {
			return p.replace(text, spans)
		}
		at += i + 1
		start, ok := p.labelBefore(text, at-1)
		if !ok {
			continue
		}
		if value := valueAfter(text, start, at); value[1] > value[0] {
			p.found.add(text[value[0]:value[1]])
			spans, at = append(spans, value), value[1]
		}
	}
}

// labelBefore returns the start of the hidden field's name that ends at a separator.
func (p *pass) labelBefore(text string, separator int) (start int, ok bool) {
	from := max(0, separator-maxLabelBytes)
	label := strings.TrimRight(text[from:separator], "\"'`\\* \t")
	start = len(label)
	for range maxLabelWords {
		start = len(strings.TrimRightFunc(label[:start], isNameRune))
		isTag := strings.HasSuffix(label[:start], "<")
		if start < len(label) && isTag == (text[separator] == '>') && p.hides(label[start:]) {
			return from + start, true
		}
		if !strings.HasSuffix(label[:start], " ") {
			break
		}
		start--
	}
	return 0, false
}

func isNameRune(r rune) bool { return r == '_' || r == '-' || isWordRune(r) }

func isWordRune(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// valueAfter finds the value that follows the separator before at. When in
// doubt it takes too much.
func valueAfter(text string, label, at int) span {
	separator := text[at-1]
	start := len(text) - len(strings.TrimLeft(text[at:], "*> \t"))
	rest := text[start:]
	opening := strings.TrimLeft(rest, `\`)
	switch {
	case rest == "" || strings.HasPrefix(rest, Mask):
		return span{}
	case separator == '>':
		return span{start, start + indexOrEnd(rest, strings.Index(rest, "</"+text[label:at]))}
	case opening != "" && (opening[0] == '"' || opening[0] == '\''):
		mark := rest[:len(rest)-len(opening)+1]
		return span{start + len(mark), start + len(mark) + quotedLength(rest[len(mark):], mark)}
	case rest[0] == '{' || rest[0] == '[':
		return span{start, start + bracketedLength(rest)}
	case rest[0] == '\n' || rest[0] == '\r' || rest[0] == '|':
		return span{start, start + indentedLength(rest, indentOf(text, label))}
	case separator == '=':
		return span{start, start + indexOrEnd(rest, strings.IndexAny(rest, "&;\r\n\""))}
	case strings.ContainsAny(text[at-2:at-1], `"'`):
		return span{start, start + indexOrEnd(rest, strings.IndexAny(rest, ",}\r\n"))}
	}
	return span{start, start + indexOrEnd(rest, strings.IndexAny(rest, "\r\n"))}
}

func indexOrEnd(text string, i int) int {
	if i < 0 {
		return len(text)
	}
	return i
}

// quotedLength finds the closing mark, which is a quote and the backslashes
// that escaped the opening one.
func quotedLength(text, mark string) int {
	for at := 0; ; {
		i := strings.IndexByte(text[at:], mark[len(mark)-1])
		if i < 0 {
			return len(text)
		}
		at += i + 1
		slashes := at - 1 - len(strings.TrimRight(text[:at-1], `\`))
		if slashes%(2*len(mark)) == len(mark)-1 {
			return at - len(mark)
		}
	}
}

func bracketedLength(text string) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			slashes := i - len(strings.TrimRight(text[:i], `\`))
			mark := text[i-slashes : i+1]
			i += quotedLength(text[i+1:], mark) + len(mark)
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}

func indentOf(text string, at int) int {
	from := max(0, at-maxLabelBytes)
	return at - from - strings.LastIndexByte(text[from:at], '\n') - 1
}

// indentedLength covers the rest of a line, and the YAML block below it.
func indentedLength(text string, indent int) int {
	length := 0
	for line := range strings.Lines(text) {
		body := strings.TrimLeft(line, " \t")
		if depth := len(line) - len(body); length > 0 && (depth < indent || depth == indent && !strings.HasPrefix(body, "- ")) {
			break
		}
		length += len(line)
	}
	return len(strings.TrimRight(text[:length], "\r\n"))
}

// standsAlone reports whether a span is not part of a longer word or number.
func standsAlone(text string, s span) bool {
	return !joined(text[:s[0]], text[s[0]:]) && !joined(text[:s[1]], text[s[1]:])
}

// joined ignores other scripts, many of which put no spaces between words.
func joined(left, right string) bool {
	return left != "" && right != "" && isASCIIWord(left[len(left)-1]) && isASCIIWord(right[0])
}

func isASCIIWord(b byte) bool { return b-'0' < 10 || (b|0x20)-'a' < 26 }

var escape = regexp.MustCompile(`\\+(u[0-9a-fA-F]{4}|[nrt])`)

// unescape decodes JSON's escapes at any depth, except those that end a string.
func unescape(text string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	return escape.ReplaceAllStringFunc(text, func(spelled string) string {
		plain, err := strconv.Unquote(`"\` + strings.TrimLeft(spelled, `\`) + `"`)
		if err != nil || plain == `"` || plain == `\` {
			return spelled
		}
		return plain
	})
}
