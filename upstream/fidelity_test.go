package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"omnimcp/testdata/fakemcp"
)

func TestResultsKeepTheirBytes(t *testing.T) {
	blocks := []string{`{"type":"text","text":"é"}`, `{"type":"image","data":"AQID","mimeType":"image/png"}`, `{"type":"hologram","n":1.50}`}
	const structured, meta = `{"z":9007199254740993,"a":1.10e2}`, `{"com.example/n":9007199254740993}`
	overEveryRoute(t, func(t *testing.T, r route) {
		s := start(t, r.spec(fakemcp.Options{}))
		result, err := s.Call(t.Context(), request("raw",
			`{"result":{"content":[`+strings.Join(blocks, ",")+`],"structuredContent":`+structured+`,"isError":true,"_meta":`+meta+`}}`))
		require.NoError(t, err)
		for i, block := range blocks {
			assert.Equal(t, block, string(result.Content[i]))
		}
		assert.Equal(t, []string{structured, meta}, []string{string(result.Structured), string(result.Meta)})
		assert.True(t, result.IsError)
		assert.Equal(t, r.legacy, s.Status().Protocol < "2026-07-28")
		assert.Equal(t, "{}", mustCall(t, s, request("echo", "")))

		_, err = s.Call(t.Context(), request("missing", ""))
		require.ErrorAs(t, err, new(*RemoteError))
	})
}

func TestProgressAndCancellation(t *testing.T) {
	overEveryRoute(t, func(t *testing.T, r route) {
		s := start(t, r.spec(fakemcp.Options{}))
		var steps []float64
		req := request("progress", `{"n":3}`)
		req.Progress = func(progress, _ float64, _ string) { steps = append(steps, progress) }
		mustCall(t, s, req)
		assert.Equal(t, []float64{1, 2, 3}, steps)

		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			assert.Eventually(t, func() bool { return len(fakemcp.ReadJournal(r.journal, "write")) == 1 }, patience, poll)
			cancel()
		}()
		_, err := s.Call(ctx, request("write", `{"id":"a","n":60000}`))
		require.ErrorIs(t, err, context.Canceled)
		require.NotErrorIs(t, err, ErrNotSent)
		require.Eventually(t, func() bool { return len(fakemcp.ReadJournal(r.journal, "cancelled")) == 1 }, patience, poll)
	})
}

// answerAll runs a call to its end, giving one answer to every question.
func answerAll(t *testing.T, s *Server, req Request, answer string) (*Result, error) {
	for {
		result, err := s.Call(t.Context(), req)
		if err != nil || !result.NeedsInput() {
			return result, err
		}
		req.State, req.Responses = result.State, map[string]json.RawMessage{}
		for key := range result.Questions {
			req.Responses[key] = json.RawMessage(answer)
		}
	}
}

func TestQuestionsArriveAsRounds(t *testing.T) {
	const sampled, roots = `{"role":"assistant","model":"m","content":{"type":"text","text":"hello"}}`, `{"roots":[{"uri":"file:///mine"}]}`
	overEveryRoute(t, func(t *testing.T, r route) {
		plain, permissive, rooted := r.spec(fakemcp.Options{}), r.spec(fakemcp.Options{}), r.spec(fakemcp.Options{})
		permissive.Sampling, permissive.ForwardRoots, rooted.Roots = true, true, []string{"/srv/a b"}
		servers := map[string]*Server{"plain": start(t, plain), "permissive": start(t, permissive), "rooted": start(t, rooted)}
		for _, c := range []struct{ server, tool, offers, answer, want string }{
			{"plain", "ask", `{"elicitation":{}}`, `{"action":"accept","content":{"colour":"red"}}`, "accept red;accept red;"},
			{"plain", "ask", `{}`, "", ""},
			{"plain", "ask", `{"elicitation":{"url":{}}}`, "", ""},
			{"plain", "sample", `{"sampling":{}}`, sampled, ""},
			{"plain", "roots", `{"roots":{}}`, roots, ""},
			{"permissive", "sample", `{"sampling":{}}`, sampled, "hello"},
			{"permissive", "sample", `{}`, sampled, ""},
			{"permissive", "roots", `{"roots":{}}`, roots, "file:///mine"},
			{"rooted", "roots", `{}`, "", "file:///srv/a%20b"},
		} {
			req := request(c.tool, `{"n":2}`)
			req.Capabilities = json.RawMessage(c.offers)
			result, err := answerAll(t, servers[c.server], req, c.answer)
			if c.want == "" {
				require.ErrorAs(t, err, new(*RemoteError), "%+v", c)
				continue
			}
			require.NoError(t, err, "%+v", c)
			assert.Contains(t, textOf(t, result), c.want)
		}
	})
}

func TestAQuestionThatCouldBeForEitherCallerIsRefused(t *testing.T) {
	journal := newJournal(t)
	s := start(t, childSpec(fakemcp.Options{Legacy: true, Journal: journal}))
	go func() {
		slow := request("write", `{"id":"a","n":60000}`)
		slow.Who.Caller, slow.Capabilities = "other", json.RawMessage(`{"elicitation":{}}`)
		result, _ := s.Call(t.Context(), slow)
		assert.Nil(t, result, "the other caller was asked")
	}()
	require.Eventually(t, func() bool { return len(fakemcp.ReadJournal(journal, "write")) == 1 }, patience, poll)
	req := request("ask", "")
	req.Capabilities = json.RawMessage(`{"elicitation":{}}`)
	_, err := s.Call(t.Context(), req)
	require.ErrorContains(t, err, "exactly one caller")
}

func TestLargeAndOversizedAnswers(t *testing.T) {
	overEveryRoute(t, func(t *testing.T, r route) {
		spec := r.spec(fakemcp.Options{})
		spec.MaxMessageBytes = 6 << 20
		s := start(t, spec)
		assert.Len(t, mustCall(t, s, request("big", `{"n":5000000}`)), 5_000_000)
		_, err := s.Call(t.Context(), request("big", `{"n":7000000}`))
		require.ErrorIs(t, err, ErrTooLarge)
		assert.Equal(t, "x", mustCall(t, s, request("big", `{"n":1}`)))
	})
}

func TestTimeoutsAndInFlightLimits(t *testing.T) {
	overEveryRoute(t, func(t *testing.T, r route) {
		spec := r.spec(fakemcp.Options{})
		spec.Timeout, spec.MaxInFlight = time.Second, 1
		s, ended := start(t, spec), make(chan error)
		go func() { _, err := s.Call(t.Context(), request("write", `{"id":"a","n":60000}`)); ended <- err }()
		require.Eventually(t, func() bool { return len(fakemcp.ReadJournal(r.journal, "write")) == 1 }, patience, poll)
		_, err := s.Call(t.Context(), request("echo", ""))
		assert.True(t, errors.Is(err, errBusy) && errors.Is(err, ErrNotSent), err)
		require.ErrorIs(t, <-ended, context.DeadlineExceeded)
		require.Eventually(t, func() bool { return len(fakemcp.ReadJournal(r.journal, "cancelled")) == 1 }, patience, poll)
	})
}

func TestListsArePagedAndFollowChanges(t *testing.T) {
	overEveryRoute(t, func(t *testing.T, r route) {
		s := start(t, r.spec(fakemcp.Options{PageSize: 3, Instructions: "Be kind."}))
		list, err := s.Tools(t.Context(), Identity{})
		require.NoError(t, err)
		assert.Subset(t, toolNames(list), []string{"ask", "echo", "write"})
		assert.Equal(t, "Be kind.", list.Instructions)

		mustCall(t, s, request("shrink", `{"name":"echo"}`))
		require.Eventually(t, func() bool {
			list, _ := s.Known(Identity{})
			return !slices.Contains(toolNames(list), "echo")
		}, patience, poll)
	})
}

func TestHeadersReachOnlyTheirServer(t *testing.T) {
	var region atomic.Value
	var strayed atomic.Bool
	elsewhere := fakemcp.Listen(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Store(true) }))
	handler := fakemcp.New(fakemcp.Options{}).Handler()
	home := fakemcp.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, elsewhere.URL, http.StatusTemporaryRedirect)
			return
		}
		if r.Header.Get("Mcp-Name") == "search_trips" {
			region.Store(r.Header.Get("Mcp-Param-Region"))
		}
		handler.ServeHTTP(w, r)
	}))
	headers := map[string]string{"X-Key": "very-secret"}
	s := start(t, Spec{URL: home.URL, Headers: headers})
	assert.Equal(t, "very-secret", mustCall(t, s, request("header", `{"name":"X-Key"}`)))
	mustCall(t, s, request("search_trips", `{"region":"zürich"}`))
	assert.Equal(t, "=?base64?esO8cmljaA==?=", region.Load())

	_, err := start(t, Spec{URL: home.URL + "/moved", Headers: headers}).Call(t.Context(), request("echo", ""))
	require.ErrorIs(t, err, ErrNotSent)
	assert.False(t, strayed.Load())
}
