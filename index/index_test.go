package index_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"omnimcp/index"
	"omnimcp/testdata/omnitest"
)

func catalog(t testing.TB) []index.Server {
	var file struct{ Servers []index.Server }
	data, err := os.ReadFile(omnitest.Fixture("search/catalog.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &file))
	for i, s := range file.Servers {
		file.Servers[i].Key = s.Name
	}
	return file.Servers
}

func build(t testing.TB, model *index.Model, servers ...index.Server) *index.Index {
	ix := index.New(index.Options{Model: model})
	t.Cleanup(ix.Close)
	require.NoError(t, ix.Put(servers...))
	return ix
}

func find(t testing.TB, ix *index.Index, q index.Query) (names []string) {
	results, err := ix.Tools(t.Context(), q)
	require.NoError(t, err)
	for _, hit := range results.Hits {
		names = append(names, hit.Key+" "+hit.Tool)
	}
	return names
}

// The queries and their labels are model-labelled, for a made-up catalog.
func TestRankingWithAndWithoutRandomTiers(t *testing.T) {
	queries, err := os.ReadFile(omnitest.Fixture("search/queries.jsonl"))
	require.NoError(t, err)
	tiered, random := catalog(t), rand.New(rand.NewPCG(1, 1))
	for i := range tiered {
		tiered[i].Tier, tiered[i].EvalScore = random.IntN(4), random.Float64()
	}
	for _, ix := range []*index.Index{build(t, nil, catalog(t)...), build(t, nil, tiered...)} {
		var notFirst, missed []string
		for line := range strings.Lines(string(queries)) {
			var q struct {
				Query    string
				Relevant []struct{ Server, Tool string }
			}
			require.NoError(t, json.Unmarshal([]byte(line), &q))
			rank := slices.Index(find(t, ix, index.Query{Text: q.Query, Limit: 5}), q.Relevant[0].Server+" "+q.Relevant[0].Tool)
			if rank != 0 {
				notFirst = append(notFirst, q.Query)
			}
			if rank < 0 {
				missed = append(missed, q.Query)
			}
		}
		assert.LessOrEqual(t, len(notFirst), 4, notFirst)
		assert.LessOrEqual(t, len(missed), 1, missed)
	}
}

func TestAnExactNameComesFirst(t *testing.T) {
	ix := build(t, nil, catalog(t)...)
	for _, s := range catalog(t) {
		for _, tool := range s.Tools {
			assert.Equal(t, s.Key+" "+tool.Name, find(t, ix, index.Query{Text: tool.Name})[0])
		}
	}
}

func TestStandingSettlesEqualTools(t *testing.T) {
	tools := []index.Tool{{Name: "send_mail", Description: "Send an e-mail"}}
	ix := build(t, nil,
		index.Server{Key: "a-old", Tier: 1, EvalScore: 1, Deprecated: true, Tools: tools}, index.Server{Key: "b-failing", Tier: 1, EvalScore: 1, Tools: tools},
		index.Server{Key: "c", Tools: tools}, index.Server{Key: "d", Tier: 2, EvalScore: 1, Tools: tools},
		index.Server{Key: "e", Tier: 1, EvalScore: 0.1, Tools: tools}, index.Server{Key: "f", Tier: 1, EvalScore: 0.5, Tools: tools})
	names := find(t, ix, index.Query{Text: "sending some mail", Failing: func(key string) bool { return key == "b-failing" }})
	assert.Equal(t, []string{"f send_mail", "e send_mail", "d send_mail", "c send_mail"}, names[:4])
}

func TestOrderDependsOnlyOnWhatIsIndexed(t *testing.T) {
	whole, piecemeal := build(t, nil, catalog(t)...), build(t, nil, index.Server{Key: "gone", Tools: []index.Tool{{Name: "list_files"}}})
	for _, s := range slices.Backward(catalog(t)) {
		require.NoError(t, piecemeal.Put(index.Server{Key: s.Key, Tools: []index.Tool{{Name: "create_list"}}}))
		require.NoError(t, piecemeal.Put(s))
	}
	require.NoError(t, piecemeal.Remove("gone"))
	for _, text := range []string{"list", "create a file", "get messages"} {
		assert.Equal(t, find(t, whole, index.Query{Text: text}), find(t, piecemeal, index.Query{Text: text}))
	}
}

func TestANarrowCallerGetsFullPages(t *testing.T) {
	names := find(t, build(t, nil, catalog(t)...), index.Query{Text: "list", Limit: 2, Allow: func(key, _ string) bool { return key == "cluster" || key == "billing" }})
	assert.ElementsMatch(t, []string{"cluster pods_list", "billing list_invoices"}, names)
}

// embeddings is an endpoint that knows of one meaning, money, and counts its inputs.
func embeddings(t *testing.T, inputs *atomic.Int64) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var req struct{ Input []string }
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&req))
		inputs.Add(int64(len(req.Input)))
		var items []string
		for i, text := range req.Input {
			vector := "[0,1]"
			if strings.Contains(text, "Refund") || strings.Contains(text, "reimburse") {
				vector = "[1,0]"
			}
			items = append(items, fmt.Sprintf(`{"index":%d,"embedding":%s}`, i, vector))
		}
		fmt.Fprintf(w, `{"data":[%s]}`, strings.Join(items, ","))
	}))
	t.Cleanup(server.Close)
	return server
}

func TestMeaningIsCachedAndItsFailureIsSaid(t *testing.T) {
	var inputs atomic.Int64
	endpoint := embeddings(t, &inputs)
	model := &index.Model{URL: endpoint.URL, Name: "m", CacheDir: t.TempDir()}
	first := build(t, model, catalog(t)...)
	require.NoError(t, first.Wait(t.Context(), nil))
	assert.Equal(t, "billing create_refund", find(t, first, index.Query{Text: "reimburse"})[0])
	first.Close()

	before := inputs.Load()
	second := build(t, model, catalog(t)...)
	require.NoError(t, second.Wait(t.Context(), nil))
	assert.Equal(t, before, inputs.Load())

	endpoint.Close()
	results, err := second.Tools(t.Context(), index.Query{Text: "refund a payment"})
	require.NoError(t, err)
	assert.Equal(t, "create_refund", results.Hits[0].Tool)
	assert.Contains(t, results.Note, "words")
}

func FuzzSearch(f *testing.F) {
	f.Add("addHTTPServer2 天气 e\u0301", `{"properties":{"a":{"description":"b","items":{"enum":["c"]}}}}`)
	f.Fuzz(func(t *testing.T, name, schema string) {
		names := find(t, build(t, nil, index.Server{Key: "s", Tools: []index.Tool{{Name: name, InputSchema: []byte(schema)}}}), index.Query{Text: name})
		if strings.ContainsAny(name, "abcdefghijklmnopqrstuvwxyz") && len(name) < 100 {
			require.Equal(t, []string{"s " + name}, names)
		}
	})
}
