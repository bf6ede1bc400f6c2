package projection

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestShape(t *testing.T) {
	var table []string
	for i := range 500 {
		table = append(table, fmt.Sprintf(`"u-%d":{"age":1}`, i))
	}
	for input, want := range map[string]string{
		`{"total":2,"items":[{"id":1,"tags":[]},{"id":null,"tags":["a","b"],"a b":true}]}`: `{total: number, items: [2 × {id: number|null, tags: [0-2 × string], "a b"?: boolean}]}`,
		`[[],{},"[not json"]`:                `[3 × {}|[]|string]`,
		`"` + strings.Repeat("x", 300) + `"`: `string(300 bytes)`,
		"{" + strings.Join(table, ",") + "}": `{500 keys such as "u-0", "u-1", each: {age: number}}`,
		`not json`:                           `text(8 bytes)`,
	} {
		assert.Equal(t, want, Shape([]byte(input), 1000))
	}
}

func TestShapeHintOpensEmbeddedJSON(t *testing.T) {
	r := newTestRunner(t)
	for _, input := range []string{
		`{"content":"{\"id\":7}"}`,
		`"{\"id\":7}"`,
		`[{"a-b":["plain"," {\"id\":7}\n"]}]`,
	} {
		shape := Shape([]byte(input), 1000)
		require.Contains(t, shape, "string holding JSON {id: number}")
		_, filter, found := strings.Cut(shape, "start the jq with: ")
		require.True(t, found, shape)
		out, err := apply(t, r, input, nil, filter+" | .id")
		require.NoError(t, err, shape)
		assert.Equal(t, "7", out.Text)
	}
}

func TestShapeDropsDepthFirst(t *testing.T) {
	assert.Equal(t, "{items: [2 × {id: number, title: string, open: boolean, user: {…}, tags: [2 × string]}]}", Shape([]byte(records(150)), 100))
}

func TestShapeFits(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 5))
	for range 500 {
		input, err := json.Marshal(randomValue(rng, 6))
		require.NoError(t, err)
		limit := rng.IntN(400)
		shape := Shape(input, limit)
		require.LessOrEqual(t, len(shape), limit)
		require.True(t, utf8.ValidString(shape))
	}
	deep := strings.Repeat(`{"a":`, 5000) + "1" + strings.Repeat("}", 5000)
	assert.Contains(t, Shape([]byte(deep), 1000), "{a: …}")
}

func TestPagesJoinToTheOriginal(t *testing.T) {
	rng := rand.New(rand.NewPCG(6, 6))
	pieces := []string{"a", "word ", "é", "語", "😀", "\n", `"`, `\`, "<", "\x00", "\b", "\u2028", "\ufffd", "\xff", "\x80", "\xe8\xaa"}
	for round := range 500 {
		usable := len(pieces) - 3*(round%2) // every other text is valid UTF-8
		var text, joined strings.Builder
		for range rng.IntN(200) {
			text.WriteString(pieces[rng.IntN(usable)])
		}
		limit := 6 + rng.IntN(60)
		for offset := 0; offset < text.Len(); {
			page, next, err := Page(text.String(), offset, limit)
			require.NoError(t, err)
			require.Greater(t, next, offset)
			encoded, err := json.Marshal(page)
			require.NoError(t, err)
			require.LessOrEqual(t, len(encoded)-len(`""`), limit)
			require.True(t, utf8.ValidString(page) || !utf8.ValidString(text.String()))
			joined.WriteString(page)
			offset = next
		}
		require.Equal(t, text.String(), joined.String())
	}
}

func TestPageOffsets(t *testing.T) {
	page, next, err := Page("a😀b", 3, 100)
	require.NoError(t, err)
	assert.Equal(t, "😀b", page)
	assert.Equal(t, 6, next)

	page, next, err = Page("ab", 2, 100)
	require.NoError(t, err)
	assert.Empty(t, page)
	assert.Equal(t, 2, next)

	for _, offset := range []int{-1, 3} {
		_, _, err = Page("ab", offset, 100)
		require.ErrorContains(t, err, "use 0 to 2")
	}
	_, _, err = Page("😀", 0, 3)
	require.ErrorContains(t, err, "no room")
}
