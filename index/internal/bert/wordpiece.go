package bert

import (
	"fmt"
	"os"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// maxWordLength is BERT's: a longer word is one unknown token.
const maxWordLength = 100

// A vocabulary is a WordPiece tokenizer.
type vocabulary struct {
	ids                  map[string]int32
	first, last, unknown int32
	cased                bool
}

// readVocabulary reads one token a line, of which the model knows size.
func readVocabulary(path string, size int) (vocabulary, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return vocabulary{}, err
	}
	tokens := strings.Split(strings.TrimRight(string(data), "\r\n"), "\n")
	if len(tokens) > size {
		return vocabulary{}, fmt.Errorf("%s has %d tokens, but the model knows %d", path, len(tokens), size)
	}
	v := vocabulary{ids: make(map[string]int32, len(tokens))}
	for id, token := range tokens {
		v.ids[strings.TrimSuffix(token, "\r")] = int32(id)
	}
	_, v.cased = v.ids["A"]
	for token, id := range map[string]*int32{"[CLS]": &v.first, "[SEP]": &v.last, "[UNK]": &v.unknown} {
		var found bool
		if *id, found = v.ids[token]; !found {
			return vocabulary{}, fmt.Errorf("%s has no %s token, so it is not a BERT vocabulary", path, token)
		}
	}
	return v, nil
}

// tokenize returns at most limit token ids, framed as BERT expects.
func (v vocabulary) tokenize(text string, limit int) []int32 {
	ids := []int32{v.first}
	for word := range strings.FieldsSeq(v.normalize(text)) {
		if ids = v.appendPieces(ids, []rune(word)); len(ids) >= limit {
			break
		}
	}
	return append(ids[:min(len(ids), limit-1)], v.last)
}

// normalize sets punctuation and ideographs apart, and drops what BERT drops.
func (v vocabulary) normalize(text string) string {
	if !v.cased {
		text = strings.ToLower(norm.NFD.String(text))
	}
	var b strings.Builder
	for _, r := range text {
		switch {
		case unicode.IsSpace(r):
			b.WriteByte(' ')
		case r == unicode.ReplacementChar || unicode.In(r, unicode.Cc, unicode.Cf) || !v.cased && unicode.Is(unicode.Mn, r):
		case unicode.In(r, unicode.P, unicode.Han) || r <= unicode.MaxASCII && unicode.IsSymbol(r):
			b.WriteString(" " + string(r) + " ")
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

// appendPieces spells word with the longest known pieces, left to right.
func (v vocabulary) appendPieces(ids []int32, word []rune) []int32 {
	if len(word) > maxWordLength {
		return append(ids, v.unknown)
	}
	before := len(ids)
	for prefix := ""; len(word) > 0; prefix = "##" {
		length := len(word)
		for ; length > 0; length-- {
			if id, found := v.ids[prefix+string(word[:length])]; found {
				ids = append(ids, id)
				break
			}
		}
		if length == 0 {
			return append(ids[:before], v.unknown)
		}
		word = word[length:]
	}
	return ids
}
