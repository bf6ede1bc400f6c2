package omni_test

import (
	"context"
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"omnimcp/omni"
	"omnimcp/omni/audit"
	"omnimcp/testdata/fakemcp"
	"omnimcp/testdata/omnitest"
)

func TestTheTripsExample(t *testing.T) {
	t.Parallel()
	trips := fakemcp.New(fakemcp.Options{Only: []string{"get_rider", "search_trips", "cancel_trip"}})
	registry := writeFile(t, "registry.json", `{"servers": [{"server": {
		"name": "com.example.internal/trips-service", "description": "Trips and rider profiles", "version": "1.4.0",
		"remotes": [{"type": "streamable-http", "url": "`+trips.Serve(t)+`"}],
		"_meta": {"io.modelcontextprotocol.registry/publisher-provided": {"com.example.gateway/policy": {
			"owner": "team-trips", "tier": "tier-1", "eval_score": 0.92,
			"allowed_tools": ["get_rider", "search_trips"],
			"parameter_overrides": {"search_trips": {"region": "in-south", "limit": 3}},
			"redact_fields": ["email", "phone"]}}}}}]}`)
	outside := omnitest.NATS(t, &server.Options{}).ClientURL()
	g := open(t, `{registries: [{source: '$1', trusted: true, auto_enable: true}], nats: {url: "$2"}}`, registry, outside)
	c := connect(t, g.stdio(), modern, nil)

	listed := decode[found](t, c.text("discover_tools", `{"server":"trips-service"}`))
	require.Len(t, listed.Tools, 2)
	assert.Equal(t, "(query?: string)", listed.Tools[1].Signature)
	assert.NotContains(t, c.text("get_tool_schema", `{"server":"trips-service","tool":"search_trips"}`), "region")

	const masked = `{"id":"r-1","email":"[REDACTED]","contact":{"phone":"[REDACTED]"}}`
	rider := c.result("invoke_tool", `{"server":"trips-service","tool":"get_rider","arguments":{"id":"r-1"}}`)
	assert.JSONEq(t, masked, encode(rider.StructuredContent))
	assert.JSONEq(t, `[{"type":"text","text":`+encode(masked)+`}]`, encode(rider.Content))
	assert.JSONEq(t, `{"limit":3,"region":"in-south"}`,
		c.text("invoke_tool", `{"server":"trips-service","tool":"search_trips","arguments":{"limit":50,"region":"us-west"}}`))
	assert.Regexp(t, "^denied: ", c.text("invoke_tool", `{"server":"trips-service","tool":"cancel_trip","arguments":{"id":"t-1"}}`))
	assert.EqualValues(t, 2, trips.Calls.Load())

	conn, err := nats.Connect(outside)
	require.NoError(t, err)
	defer conn.Close()
	js, err := conn.JetStream()
	require.NoError(t, err)
	consumer, err := js.SubscribeSync("omni.audit.call.>", nats.BindStream("OMNI_AUDIT"))
	require.NoError(t, err)
	eventSchema, err := jsonschema.NewCompiler().Compile(filepath.Join("..", "docs", "audit-event.schema.json"))
	require.NoError(t, err)
	const name = "com%2Eexample%2Einternal%2Ftrips-service"
	for _, subject := range []string{"allow." + name + ".get_rider", "allow." + name + ".search_trips", "deny." + name + ".cancel_trip"} {
		message, err := consumer.NextMsg(patience)
		require.NoError(t, err)
		assert.Equal(t, "omni.audit.call."+subject, message.Subject)
		require.NoError(t, eventSchema.Validate(decode[any](t, string(message.Data))))
		if e := decode[audit.Event](t, string(message.Data)); e.Tool == "search_trips" {
			assert.JSONEq(t, `{"limit":50,"region":"us-west"}`, string(e.Args))
			assert.JSONEq(t, `{"limit":3,"region":"in-south"}`, string(e.Overridden))
			assert.Equal(t, "1.4.0", e.ServerVersion)
		}
	}
}

func TestArgumentsAsModelsSendThem(t *testing.T) {
	t.Parallel()
	g, fake := openFake(t, "")
	for args, want := range map[string]string{``: `{}`, `null`: `{}`, `""`: `{}`, `{}`: `{}`, `"{\"a\":1}"`: `{"a":1}`} {
		assert.Equal(t, want, succeeds(t, g.call("fake", "echo", args)), args)
	}
	succeeds(t, g.call("fake", "search_trips", `{"region":"south","limit":null}`))
	ran := fake.Calls.Load()
	fails(t, g.call("fake", "get_rider", `{"id":null}`), "invalid_arguments", "id")
	for _, args := range []string{`"{\"a\":"`, `[1]`, `7`, `{"a":1,"a":2}`, `{"a":` + strings.Repeat("[", 5000) + strings.Repeat("]", 5000) + `}`} {
		fails(t, g.call("fake", "echo", args), "invalid_arguments", "did not run")
	}
	fails(t, g.call("fake", "get_rider", `{}`), "invalid_arguments", "id", "get_rider(id: string)")
	fails(t, g.call("fake", "get_rider", `{"id":7}`), "invalid_arguments", "id", "string")
	fails(t, g.jq("fake", "echo", `{}`, ".a |"), "projection_failed", "did not run")
	assert.Equal(t, ran, fake.Calls.Load())
}

func TestLargeIntegersKeepEveryDigit(t *testing.T) {
	t.Parallel()
	const n = "9007199254740993"
	g, _ := openFake(t, `parameter_overrides: {echo: {pinned: `+n+`}}, redact_fields: [email], redact_patterns: [phone, card], max_result_bytes: 2000`)
	args := `{"n":` + n + `,"email":"x","pad":"` + strings.Repeat("x", 3000) + `"}`
	assert.Equal(t, "["+n+","+n+"]", succeeds(t, g.jq("fake", "echo", args, "[.n,.pinned]")))
	stored := g.call("fake", "echo", args).ResultID()
	assert.Equal(t, `{"n":`+n+`}`, succeeds(t, g.call("omni", "read_result", `{"id":"`+stored+`","fields":["n"]}`)))
	assert.Contains(t, string(g.events()[0].Args), `"n":`+n)
	assert.JSONEq(t, `{"pinned":`+n+`}`, string(g.events()[0].Overridden))
}

func TestSchemasStillResolveAndABrokenOneHarmsNoOther(t *testing.T) {
	t.Parallel()
	fake := fakemcp.New(fakemcp.Options{})
	fake.AddEcho("tree", "", `{"type":"object","properties":{"tenant":{"type":"string"},"root":{"$ref":"#/$defs/node"},"alias":{"$ref":"#/properties/tenant"}},
		"$defs":{"node":{"type":"object","properties":{"n":{"oneOf":[{"type":"integer"},{"type":"null"}]},"kids":{"type":"array","items":{"$ref":"#/$defs/node"}}}}}}`)
	fake.AddEcho("old", "", `{"$schema":"http://json-schema.org/draft-07/schema#","type":"object","properties":{"root":{"$ref":"#/definitions/pair"}},
		"definitions":{"pair":{"type":"array","items":[{"type":"string"},{"type":"integer"}]}}}`)
	fake.AddEcho("broken", "", `{"type":"object","properties":{"root":{"$ref":"#/nowhere"},"b":{"type":"colour"}}}`)
	g := open(t, `mcpServers: {fake: {url: "$1", policy: {parameter_overrides: {tree: {tenant: a}}}}}`, fake.Serve(t))
	for _, tool := range []string{"tree", "old", "broken"} {
		schema := decode[struct{ InputSchema any }](t, succeeds(t, g.schema("fake", tool))).InputSchema
		compiler := jsonschema.NewCompiler()
		require.NoError(t, compiler.AddResource("schema.json", schema))
		if _, err := compiler.Compile("schema.json"); tool != "broken" {
			require.NoError(t, err, tool)
		}
		assert.NotContains(t, encode(schema), "nowhere")
	}
	succeeds(t, g.call("fake", "tree", `{"root":{"kids":[{"n":1}]}}`))
	fails(t, g.call("fake", "tree", `{"root":{"kids":[{"n":"x"}]}}`), "invalid_arguments", "root.kids")
	fails(t, g.call("fake", "old", `{"root":[1,1]}`), "invalid_arguments")
	succeeds(t, g.call("fake", "broken", `{"root":1}`))
}

func TestMistypedNamesGetTheNearestThatMayBeUsed(t *testing.T) {
	t.Parallel()
	g, _ := openFake(t, `denied_tools: [cancel_trip]`)
	fails(t, g.call("faek", "echo", ""), "not_found", "Nearest: fake")
	fails(t, g.call("fake", "getRider", ""), "not_found", "Nearest: get_rider")
	assert.NotContains(t, g.call("fake", "cancel_trap", "").Text(), "cancel_trip")
	fails(t, g.call(strings.Repeat("é.* >", 10_000), strings.Repeat("x", 100_000), ""), "not_found")
	succeeds(t, g.call("fake", "echo", ""))
	assert.Len(t, g.events(), 5)
}

func TestEachEndHasItsOwnEvent(t *testing.T) {
	t.Parallel()
	journal := filepath.Join(t.TempDir(), "journal")
	g := open(t, `mcpServers:
  fake: {$1, timeout: 1s, max_message_bytes: 100000, policy: {denied_tools: [env], tools: {count: {rate_limit: 1/h}}}}
  gone: {command: no-such-program}
  unset: {url: "${OMNI_TEST_UNSET}"}`, fakemcp.Entry(fakemcp.Options{Journal: journal}))
	for _, c := range []struct{ server, tool, args, code, text, decision, outcome string }{
		{"fake", "count", "", "", "1", "allow", "ok"},
		{"fake", "count", "", "rate_limited", "retry in", "deny", "not_run"},
		{"fake", "env", "", "denied", "denied_tools", "deny", "not_run"},
		{"fake", "fail", `{"text":"no such trip"}`, "", "no such trip", "allow", "tool_error"},
		{"fake", "write", `{"id":"slow","n":60000}`, "timeout", "may have run", "allow", "timeout"},
		{"fake", "big", `{"n":200000}`, "too_large", "The tool ran", "allow", "error"},
		{"fake", "write", `{"id":"crash","crash":true}`, "outcome_unknown", "may have run", "allow", "unknown"},
		{"fake", "echo", "", "", "{}", "allow", "ok"},
		{"gone", "echo", "", "unavailable", "full path", "allow", "not_run"},
		{"unset", "echo", "", "unavailable", "OMNI_TEST_UNSET", "allow", "not_run"},
	} {
		reply, e := g.call(c.server, c.tool, c.args), g.lastEvent()
		assert.Contains(t, reply.Text(), c.text)
		assert.Contains(t, encode(reply), `"dev.omnimcp/auditId":"`+e.ID+`"`)
		assert.Equal(t, []string{c.tool, c.code, c.decision, c.outcome}, []string{e.Tool, e.Code, e.Decision, e.Outcome}, reply.Text())
	}
	assert.Equal(t, []string{"slow", "crash"}, fakemcp.ReadJournal(journal, "write"))
}

func TestWithoutNATSNoCallRunsAndServiceResumes(t *testing.T) {
	t.Parallel()
	opts := &server.Options{}
	first := omnitest.NATS(t, opts)
	journal := filepath.Join(t.TempDir(), "journal")
	g := open(t, `{mcpServers: {fake: {$1}}, nats: {url: "$2"}}`, fakemcp.Entry(fakemcp.Options{Journal: journal}), first.ClientURL())
	url := g.serve()
	running := make(chan *omni.Reply)
	go func() { running <- g.call("fake", "write", `{"id":"running","n":500}`) }()
	require.Eventually(t, func() bool { return fakemcp.ReadJournal(journal, "write") != nil }, patience, poll)
	first.Shutdown()
	first.WaitForShutdown()

	fails(t, g.call("fake", "write", `{"id":"refused"}`), "unavailable", "audit", "did not run")
	assert.Equal(t, "running", succeeds(t, <-running))
	assert.Contains(t, g.search("rider").names(), "fake/get_rider")
	status, _, _ := send(t, http.MethodGet, url+"/readyz", "")
	assert.Equal(t, http.StatusServiceUnavailable, status)

	omnitest.NATS(t, &server.Options{Port: opts.Port, StoreDir: opts.StoreDir})
	require.Eventually(t, func() bool { return g.Ready(t.Context()) == nil }, patience, poll)
	succeeds(t, g.call("fake", "write", `{"id":"after"}`))
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		var outcomes []string
		for _, e := range g.events() {
			outcomes = append(outcomes, string(e.Args[7:10])+" "+e.Outcome)
		}
		assert.ElementsMatch(t, []string{"run ok", "ref not_run", "aft ok"}, outcomes)
	}, patience, poll)
	assert.Equal(t, []string{"running", "after"}, fakemcp.ReadJournal(journal, "write"))
}

func TestABatchKeepsEachCallApart(t *testing.T) {
	t.Parallel()
	g, _ := openFake(t, `denied_tools: [env], redact_fields: [email]`)
	const calls = `{"calls":[{"server":"fake","tool":"get_rider","arguments":{"id":"1"},"fields":["email"]},{"server":"fake","tool":"env"},
		{"server":"fake","tool":"echo","arguments":{"email":"a@example.com","n":2}},{"server":"omni","tool":"batch"}]}`
	assert.JSONEq(t, `[{"email":"[REDACTED]"},"denied",{"email":"[REDACTED]","n":2},"invalid_arguments"]`,
		succeeds(t, g.jq("omni", "batch", calls, `map(.result // (.error | split(":")[0]))`)))
	events := g.events()
	require.Len(t, events, 5)
	for _, e := range events[1:] {
		assert.Equal(t, events[0].ID, e.ParentID)
	}
	assert.NotContains(t, encode(events), "example.com")
	fails(t, g.call("omni", "batch", `{"calls":[`+strings.Repeat(`{"server":"fake","tool":"echo"},`, 20)+`{"server":"fake","tool":"echo"}]}`), "invalid_arguments", "20")
}

func TestResourcesAndPromptsAreGovernedLikeTools(t *testing.T) {
	t.Parallel()
	url := fakemcp.New(fakemcp.Options{}).Serve(t)
	g := open(t, `mcpServers: {fake: {url: "$1", policy: {redact_fields: [email]}}, narrow: {url: "$1", policy: {allowed_tools: [echo]}}}`, url)
	assert.Contains(t, succeeds(t, g.call("fake", "raw", `{"result":{"content":[{"type":"resource_link","uri":"fake://rider","name":"rider"}]}}`)), "fake://rider")
	assert.Equal(t, `"[REDACTED]"`, succeeds(t, g.jq("omni", "read_resource", `{"server":"fake","uri":"fake://rider"}`, ".email")))
	assert.Equal(t, "read_resource", g.lastEvent().Tool)
	assert.Equal(t, `"fake://rider"`, succeeds(t, g.jq("omni", "list_resources", `{"server":"fake"}`, ".resources[0].uri")))
	assert.Contains(t, succeeds(t, g.call("omni", "list_prompts", `{"server":"fake"}`)), "greet")
	assert.Contains(t, succeeds(t, g.call("omni", "get_prompt", `{"server":"fake","name":"greet","arguments":{"who":"all"}}`)), "Greet all")
	fails(t, g.call("omni", "read_resource", `{"server":"narrow","uri":"fake://rider"}`), "denied")
}

func TestAGreedyCallerIsRefusedAndOthersGoOn(t *testing.T) {
	fake := fakemcp.New(fakemcp.Options{})
	g := open(t, `
mcpServers: {fake: {url: "$1", max_in_flight: 500, timeout: 10m}}
callers: {greedy: {}, other: {}}`, fake.Serve(t))
	ctx, cancel := context.WithCancel(t.Context())
	var calls sync.WaitGroup
	t.Cleanup(calls.Wait)
	// One at a time: on a busy machine, a burst can starve NATS, and is then refused for that.
	for n := range int64(256) {
		calls.Go(func() {
			reply := g.Invoke(ctx, omni.Call{Caller: omni.Caller{Name: "greedy"}, Server: "fake", Tool: "write", Arguments: json.RawMessage(`{"n":600000}`)})
			assert.Contains(t, reply.Text(), "cancelled")
		})
		require.Eventually(t, func() bool { return fake.Calls.Load() > n }, patience, time.Millisecond)
	}
	fails(t, g.as("greedy").call("fake", "echo", ""), "rate_limited", "256")
	succeeds(t, g.as("other").call("fake", "echo", ""))

	cancel()
	calls.Wait()
	succeeds(t, g.as("greedy").call("fake", "echo", ""))
	assert.Eventually(t, func() bool { return g.events()[0].Outcome == audit.Cancelled }, patience, poll)
}

func TestAReloadSwapsOnlyWhatIsSound(t *testing.T) {
	t.Parallel()
	entry := fakemcp.Entry(fakemcp.Options{})
	g := open(t, `mcpServers: {a: {$1}}`, entry)
	assert.Equal(t, "1", succeeds(t, g.call("a", "count", "")))
	require.ErrorContains(t, g.Reload(parse(t, `mcpServers: {a: {$1, policy: {conditions: ["args."]}}}`, entry)), "CEL")
	require.NoError(t, g.Reload(parse(t, `mcpServers: {a: {$1, policy: {denied_tools: [echo]}}, b: {$1}}`, entry)))
	assert.Equal(t, "2", succeeds(t, g.call("a", "count", "")), "it kept running")
	fails(t, g.call("a", "echo", ""), "denied")
	succeeds(t, g.call("b", "echo", ""))
}
