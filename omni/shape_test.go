package omni_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"omnimcp/omni"
	"omnimcp/testdata/fakemcp"
)

type wireReply struct {
	Content []struct{ Type, Text, Data string }
	Meta    struct {
		NextOffset int `json:"dev.omnimcp/nextOffset"`
	} `json:"_meta"`
}

// raw makes the arguments with which the fake returns a result of the given members.
func raw(members ...string) string { return `{"result":{` + strings.Join(members, ",") + `}}` }

func textContent(text string) string {
	return `"content":[{"type":"text","text":` + encode(text) + `}]`
}

func records(n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, `,{"id":%d,"note":"%s"}`, i, strings.Repeat("n", 80))
	}
	return `{"records":[` + b.String()[1:] + `]}`
}

// readPages follows a stored result to its end, and checks each page against a budget.
func (g gateway) readPages(id string, budget int) string {
	var whole strings.Builder
	for offset := 0; ; {
		reply := encode(g.call("omni", "read_result", fmt.Sprintf(`{"id":%q,"offset":%d}`, id, offset)))
		require.LessOrEqual(g.t, len(reply), budget)
		page := decode[wireReply](g.t, reply)
		require.True(g.t, utf8.ValidString(reply))
		whole.WriteString(page.Content[0].Text)
		if offset = page.Meta.NextOffset; offset == 0 {
			return whole.String()
		}
	}
}

func TestMediaKeepsItsTypesOrderAndBytes(t *testing.T) {
	t.Parallel()
	g, _ := openFake(t, `redact_patterns: [phone, card, secret], max_media_bytes: 200000`)
	data := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("\x00\x10\x83", 20_000)))
	media := `{"type":"image","data":"` + data + `","mimeType":"image/png"},{"type":"audio","data":"AQID","mimeType":"audio/wav"}`
	content := `"content":[{"type":"text","text":"{\"a\":1,\"b\":2}"},` + media + `]`
	assert.Contains(t, encode(g.call("fake", "raw", raw(content, `"_meta":{"com.example/k":1}`))), content+`,"_meta":{"com.example/k":1,`)
	assert.Contains(t, encode(g.jq("fake", "raw", raw(content), ".a")), `"content":[{"type":"text","text":"1"},`+media+`]`)

	partial := g.call("fake", "raw", raw(`"content":[`+media+","+media+","+media+`]`))
	assert.Contains(t, partial.Text(), "Media items left out: 1")
	assert.Contains(t, encode(g.call("omni", "read_result", `{"id":"`+partial.ResultID()+`","media":5}`)), data)
}

func TestAMegabyteFitsAndCanBeReadOn(t *testing.T) {
	t.Parallel()
	g, fake := openFake(t, "")
	big := records(10_000)
	for _, args := range []string{raw(textContent(big)), raw(`"content":[]`, `"structuredContent":`+big), raw(textContent(big), `"structuredContent":`+big)} {
		before := fake.Calls.Load()
		reply := g.call("fake", "raw", args)
		assert.Less(t, len(encode(reply)), 2000)
		for _, part := range []string{"Partial result", "10000", "note", `{"server":"omni","tool":"read_result","arguments":{"id":"` + reply.ResultID() + `"}}`} {
			assert.Contains(t, succeeds(t, reply), part)
		}
		assert.Equal(t, "9999", succeeds(t, g.jq("omni", "read_result", `{"id":"`+reply.ResultID()+`"}`, ".records[-1].id")))
		assert.Equal(t, before+1, fake.Calls.Load())
	}
}

func TestAWrongGuessCostsOneRetry(t *testing.T) {
	t.Parallel()
	g, fake := openFake(t, "")
	args := encode(map[string]string{"content": records(3)})
	guesses := []*omni.Reply{
		g.jq("fake", "echo", args, ".items"), g.jq("fake", "echo", args, "empty"), g.jq("fake", "echo", args, ".content.records"),
		g.invoke(omni.Call{Server: "fake", Tool: "echo", Arguments: []byte(args), Fields: []string{"items.id"}}),
	}
	for i, reply := range guesses {
		assert.Equal(t, i == 2, reply.IsError())
		assert.Regexp(t, `Shape: .*content.*JSON.*records`, reply.Text())
		assert.Equal(t, "2", succeeds(t, g.call("omni", "read_result", `{"id":"`+reply.ResultID()+`","jq":".content|fromjson|.records[2].id"}`)))
	}
	assert.EqualValues(t, len(guesses), fake.Calls.Load())
}

func TestAFilterSeesNothingOfOurs(t *testing.T) {
	t.Parallel()
	g, _ := openFake(t, "")
	assert.Equal(t, `[0,0]`, succeeds(t, g.jq("fake", "echo", "", `[(env|length), ($ENV|length)]`)))
	for _, filter := range []string{`input`, `[inputs]`, `import "a" as a; 1`, `include "/etc/passwd"; 1`, `until(false; .)`, `[range(1e9)]`, `"a" | until(false; .+.)`} {
		fails(t, g.jq("fake", "echo", "", filter), "projection_failed")
	}
	assert.Equal(t, "1", succeeds(t, g.jq("fake", "echo", `{"a":1}`, ".a")))
}

func TestStoredResultsBelongToTheirCallerAndExpire(t *testing.T) {
	t.Parallel()
	const text = `{mcpServers: {fake: {url: "$1"}}, results: {ttl: $2}, callers: {a: {policy: {max_result_bytes: 2000, denied_tools: [$3]}}, b: {}}}`
	url := fakemcp.New(fakemcp.Options{}).Serve(t)
	g := open(t, text, url, "1h", "")
	assert.Empty(t, g.as("b").call("fake", "big", `{"n":5000}`).ResultID())
	read := `{"id":"` + g.as("a").call("fake", "big", `{"n":5000}`).ResultID() + `"}`
	succeeds(t, g.as("a").call("omni", "read_result", read))
	fails(t, g.as("b").call("omni", "read_result", read), "not_found")
	require.NoError(t, g.Reload(parse(t, text, url, "1h", "big")))
	fails(t, g.as("a").call("omni", "read_result", read), "denied")

	brief := open(t, text, url, "1ms", "").as("a")
	read = `{"id":"` + brief.call("fake", "big", `{"n":5000}`).ResultID() + `"}`
	require.Eventually(t, func() bool { return strings.Contains(brief.call("omni", "read_result", read).Text(), "has expired") }, patience, poll)
}

func TestACallersProjectionReplacesTheDefault(t *testing.T) {
	t.Parallel()
	g, _ := openFake(t, `tools: {echo: {fields: [a]}}`)
	assert.JSONEq(t, `{"a":1}`, succeeds(t, g.call("fake", "echo", `{"a":1,"b":2}`)))
	reply := g.jq("fake", "echo", `{"a":1,"b":2}`, ".b")
	assert.Equal(t, "2", reply.Text())
	assert.NotContains(t, encode(reply), "structuredContent")
}

func TestNoReplyExceedsItsBudgetAndPagesJoin(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(4, 4))
	alphabet := []string{"a", "é", "漢", "😀", `"`, `\`, "\n", "\x01", "<", "\u2028", " "}
	word := func(n int) string {
		var b strings.Builder
		for bias := random.IntN(len(alphabet)); b.Len() < n; {
			b.WriteString(alphabet[[]int{bias, random.IntN(len(alphabet))}[random.IntN(2)]])
		}
		return b.String()
	}
	for _, budget := range []int{1024, 3000, 32 << 10} {
		g, _ := openFake(t, fmt.Sprint("max_result_bytes: ", budget))
		for range min(40, 128<<10/budget) { // a round's time grows with its budget
			text, object := word(random.IntN(2*budget)), map[string]any{word(random.IntN(300)): []string{word(random.IntN(budget))}}
			args := []string{
				raw(textContent(text)), raw(textContent(text), `"isError":true`), raw(textContent(text), `"_meta":`+encode(object)),
				raw(textContent(encode(object)), `"structuredContent":`+encode(object)),
			}
			for i, args := range args {
				for _, filter := range []string{"", "., .", ".nothing?", "error"} {
					reply := g.jq("fake", "raw", args, filter)
					require.LessOrEqual(t, len(encode(reply)), budget, encode(reply))
					if i == 0 && filter == "" && reply.ResultID() != "" {
						require.Equal(t, text, g.readPages(reply.ResultID(), budget))
					}
				}
			}
		}
	}
}
