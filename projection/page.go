package projection

import (
	"fmt"
	"unicode/utf8"
)

// Page returns as much of text from the byte offset on as takes at most maxBytes
// inside a JSON string, and the offset of the next page, which is len(text) after
// the last. It never splits a character: an offset inside one means its start.
func Page(text string, offset, maxBytes int) (page string, next int, err error) {
	if offset < 0 || offset > len(text) {
		return "", 0, fmt.Errorf("offset %d is outside the text; use 0 to %d", offset, len(text))
	}
	offset = characterStart(text, offset)
	next = offset
	for room := maxBytes; next < len(text); {
		r, size := utf8.DecodeRuneInString(text[next:])
		if room -= escapedSize(r, size); room < 0 {
			break
		}
		next += size
	}
	if next == offset && offset < len(text) {
		return "", 0, fmt.Errorf("a page of %d bytes has no room for a character; allow more", maxBytes)
	}
	return text[offset:next], next, nil
}

// characterStart returns the offset of the character that holds s[i].
func characterStart(s string, i int) int {
	for start := i; start >= 0 && start < len(s) && i-start < utf8.UTFMax; start-- {
		if _, size := utf8.DecodeRuneInString(s[start:]); start+size > i && utf8.RuneStart(s[start]) {
			return start
		}
	}
	return i
}

// escapedSize is the most that an encoder, encoding/json included, spends on r.
func escapedSize(r rune, size int) int {
	switch r {
	case '"', '\\', '\n', '\r', '\t':
		return len(`\n`)
	case '<', '>', '&', '\u2028', '\u2029':
		return len(`\u0000`)
	}
	if r < ' ' || r == utf8.RuneError && size == 1 {
		return len(`\u0000`)
	}
	return size
}
