package audit

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"omnimcp/omni/config"
	"omnimcp/omni/internal/storage"
	"omnimcp/testdata/omnitest"
)

func openLog(t *testing.T, settings config.NATS) (*Log, *storage.Store) {
	store, err := storage.Open(storage.Options{DataDir: t.TempDir(), InProcess: true, NATS: settings})
	require.NoError(t, err)
	l := Open(store, config.Audit{}, nil)
	t.Cleanup(func() { l.Close(); store.Close() })
	return l, store
}

func record(t *testing.T, l *Log, e Event) {
	e.Header, e.Decision, e.Outcome = l.NewHeader("bot", ""), Allow, OK
	require.NoError(t, l.Intent(t.Context(), &e, time.Minute))
	l.Call(t.Context(), &e)
}

func calls(t *testing.T, l *Log, f Filter) (events []Event) {
	for r, err := range l.Calls(t.Context(), f) {
		require.NoError(t, err)
		events = append(events, r.Event)
	}
	return events
}

func connect(t *testing.T, url string) (*nats.Conn, jetstream.JetStream) {
	conn, err := nats.Connect(url)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	return conn, js
}

func TestAnyNameAndAnyArgumentsFit(t *testing.T) {
	l, _ := openLog(t, config.NATS{})
	names := []string{"a.b", "a b", "*", ">", "é\r\nPUB", strings.Repeat("/", 43), strings.Repeat("x", 400)}
	for _, name := range names {
		record(t, l, Event{Server: name, Tool: name, Args: json.RawMessage(`{"path":"a.txt","content":"` + strings.Repeat("é", 1<<20) + `"}`)})
	}
	assert.Equal(t, "a%2Eb", token("a.b"))
	for _, name := range slices.Delete(names, 2, 3) { // in a filter, * is any text
		found := calls(t, l, Filter{Server: name, Tool: name})
		require.Len(t, found, 1, name)
		assert.True(t, found[0].ArgsTruncated)
		assert.Contains(t, string(found[0].Args), `"path":"a.txt"`)
	}
}

func TestFollowGivesHistoryAndThenNewCalls(t *testing.T) {
	l, _ := openLog(t, config.NATS{})
	record(t, l, Event{Server: "a", Tool: "old"})
	var tools []string
	for r, err := range l.Follow(t.Context(), Filter{Server: "a"}) {
		require.NoError(t, err)
		if tools = append(tools, r.Tool); len(tools) == 2 {
			break
		}
		record(t, l, Event{Server: "b", Tool: "other"})
		record(t, l, Event{Server: "a", Tool: "new"})
	}
	assert.Equal(t, []string{"old", "new"}, tools)
}

func TestStats(t *testing.T) {
	l, _ := openLog(t, config.NATS{})
	for ms := range 100 {
		record(t, l, Event{Server: "a", Tool: "t", DurationMS: float64(ms + 1), BytesUpstream: 30, BytesReturned: 10})
	}
	stats, err := l.Stats(t.Context(), Filter{}, []string{"server"})
	require.NoError(t, err)
	assert.InEpsilonSlice(t, []float64{50, 95, 99}, []float64{stats.Total.P50, stats.Total.P95, stats.Total.P99}, 0.03)
	assert.EqualValues(t, 2000, stats.Groups[0].BytesSaved)
}

func TestNamespacesKeepDeploymentsApart(t *testing.T) {
	url := omnitest.NATS(t, &server.Options{}).ClientURL()
	staging, _ := openLog(t, config.NATS{URL: url, Namespace: "staging"})
	production, _ := openLog(t, config.NATS{URL: url})
	record(t, staging, Event{Server: "a", Tool: "t"})
	assert.Empty(t, calls(t, production, Filter{}))
	assert.Equal(t, "STAGING_AUDIT", staging.Name())
}

func TestVerifyTellsTamperingFromRetention(t *testing.T) {
	type messages = []*jetstream.RawStreamMsg
	for want, tamper := range map[string]func(messages) messages{
		"": func(m messages) messages { return m },
		"4 was edited": func(m messages) messages {
			m[3].Data = bytes.Replace(m[3].Data, []byte("bot"), []byte("bob"), 1)
			return m
		},
		"reordered":           func(m messages) messages { return slices.Concat(m[2:4], m[:2], m[4:]) },
		"event 6 was removed": func(m messages) messages { return m[:4] },
	} {
		url := omnitest.NATS(t, &server.Options{}).ClientURL()
		l, _ := openLog(t, config.NATS{URL: url})
		for range 3 {
			record(t, l, Event{Server: "a", Tool: "t"})
		}
		var checkpoint bytes.Buffer
		_, err := l.Checkpoint(t.Context(), &checkpoint)
		require.NoError(t, err)
		verify := func() *Verdict {
			verdict, err := l.Verify(t.Context(), bytes.NewReader(checkpoint.Bytes()))
			require.NoError(t, err)
			return verdict
		}

		_, js := connect(t, url)
		stream, err := js.Stream(t.Context(), "OMNI_AUDIT")
		require.NoError(t, err)
		require.Error(t, stream.DeleteMsg(t.Context(), 1))
		require.Error(t, stream.Purge(t.Context()))
		var all messages
		for seq := range uint64(6) {
			m, err := stream.GetMsg(t.Context(), seq+1)
			require.NoError(t, err)
			all = append(all, m)
		}
		// Only an administrator can do this.
		settings := stream.CachedInfo().Config
		require.NoError(t, js.DeleteStream(t.Context(), settings.Name))
		_, err = js.CreateStream(t.Context(), settings)
		require.NoError(t, err)
		for _, m := range tamper(all) {
			_, err := js.PublishMsg(t.Context(), &nats.Msg{Subject: m.Subject, Header: m.Header, Data: m.Data})
			require.NoError(t, err)
		}
		if want != "" {
			assert.Contains(t, strings.Join(verify().Problems, "\n"), want)
			continue
		}
		assert.Equal(t, &Verdict{Events: 6, Matched: 6, Problems: []string{}}, verify())

		shrunk := settings
		shrunk.MaxMsgs = 2
		for _, next := range []jetstream.StreamConfig{shrunk, settings} {
			_, err = js.UpdateStream(t.Context(), next)
			require.NoError(t, err)
		}
		assert.Contains(t, strings.Join(verify().Problems, "\n"), "4 events up to 4 were removed")
		require.NoError(t, l.SetRetention(t.Context(), "admin", Retention{MaxBytes: 1000}))
		for verify().Expired == 0 {
			require.NoError(t, l.SetRetention(t.Context(), "admin", Retention{MaxBytes: int64(state(t, l).Bytes) + 20}))
			require.Less(t, state(t, l).Last, uint64(20))
		}
		assert.Empty(t, verify().Problems)
	}
}

func state(t *testing.T, l *Log) storage.StreamState {
	state, err := l.stream.State(t.Context())
	require.NoError(t, err)
	return state
}

func TestAnAnalystReadsTheAuditAndNothingElse(t *testing.T) {
	l, store := openLog(t, config.NATS{})
	record(t, l, Event{Server: "a", Tool: "t"})
	url, err := l.Share(t.Context())
	require.NoError(t, err)
	conn, js := connect(t, url)
	everything, err := conn.SubscribeSync(">")
	require.NoError(t, err)
	require.NoError(t, conn.Flush())

	// One way in is to watch other inboxes.
	secrets := store.Bucket(storage.BucketSpec{Name: "keys", Version: 1})
	require.NoError(t, secrets.Put(t.Context(), "secret", []byte("hunter2")))
	_, _, err = secrets.Get(t.Context(), "secret")
	require.NoError(t, err)
	require.NoError(t, conn.Flush())
	_, err = everything.NextMsg(time.Millisecond)
	require.ErrorIs(t, err, nats.ErrTimeout)
	require.NoError(t, everything.Unsubscribe())

	// The other is to have NATS write an answer, or a delivery, to a subject of the audit.
	const forged = "omni.audit.call.allow.forged.forged"
	require.NoError(t, conn.Publish(forged, []byte("{}")))
	require.NoError(t, conn.PublishRequest("$JS.API.STREAM.INFO.OMNI_AUDIT", forged, nil))
	_, err = js.CreatePushConsumer(t.Context(), "OMNI_AUDIT", jetstream.ConsumerConfig{DeliverSubject: forged})
	require.NoError(t, err)

	stream, err := js.Stream(t.Context(), "OMNI_AUDIT")
	require.NoError(t, err)
	require.Error(t, stream.Purge(t.Context()))
	require.Error(t, js.DeleteStream(t.Context(), "OMNI_AUDIT"))
	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "MINE"})
	require.Error(t, err)
	var names []string
	for name := range js.StreamNames(t.Context()).Name() {
		names = append(names, name)
	}
	assert.Equal(t, []string{"OMNI_AUDIT"}, names)

	record(t, l, Event{Server: "a", Tool: "later"})
	reader, err := stream.OrderedConsumer(t.Context(), jetstream.OrderedConsumerConfig{FilterSubjects: []string{"omni.audit.call.>"}})
	require.NoError(t, err)
	for _, tool := range []string{"t", "later"} {
		m, err := reader.Next()
		require.NoError(t, err)
		assert.Equal(t, "omni.audit.call.allow.a."+tool, m.Subject())
	}
	assert.EqualValues(t, 4, state(t, l).Messages)
}

func TestNewerStateIsRefused(t *testing.T) {
	url := omnitest.NATS(t, &server.Options{}).ClientURL()
	newer, err := storage.Open(storage.Options{NATS: config.NATS{URL: url}})
	require.NoError(t, err)
	defer newer.Close()
	_, err = newer.Stream(storage.StreamSpec{Name: "audit", Version: version + 1}).State(t.Context())
	require.NoError(t, err)
	l, _ := openLog(t, config.NATS{URL: url})
	require.ErrorContains(t, l.Intent(t.Context(), &Event{}, time.Minute), "newer version")
}
