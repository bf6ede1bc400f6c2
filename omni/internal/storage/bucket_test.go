package storage

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	eventually = 30 * time.Second
	poll       = 10 * time.Millisecond
)

func TestMain(m *testing.M) {
	RunHelper()
	os.Exit(m.Run())
}

func open(t *testing.T, opts Options) *Store {
	t.Helper()
	s, err := Open(opts)
	require.NoError(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func openEmbedded(t *testing.T) *Store {
	return open(t, Options{DataDir: t.TempDir(), InProcess: true})
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

func mustGet(t *testing.T, b *Bucket, key string) []byte {
	t.Helper()
	value, _, err := b.Get(t.Context(), key)
	require.NoError(t, err)
	return value
}

func TestBucketKeepsAnyKeyAndValue(t *testing.T) {
	b := openEmbedded(t).Bucket(BucketSpec{Name: "things", Version: 1})
	values := map[string][]byte{
		"":                        []byte("no name"),
		"a b.*.>\r\n\xff":         {0, 1, 2},
		"empty":                   {},
		"large":                   noise(3<<20 + 1),
		"one part":                noise(partBytes),
		strings.Repeat("é", 4000): []byte("long"),
	}
	for key, value := range values {
		require.NoError(t, b.Put(t.Context(), key, value))
	}
	keys, err := b.Keys(t.Context())
	require.NoError(t, err)
	require.Len(t, keys, len(values))
	for _, key := range keys {
		assert.True(t, bytes.Equal(values[key], mustGet(t, b, key)), key)
		require.NoError(t, b.Delete(t.Context(), key))
		_, _, err := b.Get(t.Context(), key)
		require.ErrorIs(t, err, fs.ErrNotExist)
	}
	keys, err = b.Keys(t.Context())
	require.NoError(t, err)
	assert.Empty(t, keys)
	state, err := b.stream.State(t.Context())
	require.NoError(t, err)
	assert.Less(t, state.Bytes, uint64(100<<10), "the parts of a deleted value are dropped")
	require.NoError(t, b.Delete(t.Context(), "never there"))
	require.ErrorContains(t, b.Put(t.Context(), strings.Repeat("k", maxKeyBytes+1), nil), "over the limit")
}

func TestSwapLosesNoUpdate(t *testing.T) {
	b := openEmbedded(t).Bucket(BucketSpec{Name: "counters", Version: 1})
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for done := 0; done < 25; {
				value, revision, _ := b.Get(t.Context(), "n")
				n, _ := strconv.Atoi(string(value))
				if err := b.Swap(t.Context(), "n", []byte(strconv.Itoa(n+1)), revision); err == nil {
					done++
				} else if !assert.ErrorIs(t, err, fs.ErrExist) {
					return
				}
			}
		})
	}
	wg.Wait()
	assert.Equal(t, "100", string(mustGet(t, b, "n")))

	require.ErrorIs(t, b.Swap(t.Context(), "n", nil, 0), fs.ErrExist)
	require.NoError(t, b.Delete(t.Context(), "n"))
	require.NoError(t, b.Swap(t.Context(), "n", nil, 0), "a deleted key can be created again")
}

func TestOldestValuesMakeRoom(t *testing.T) {
	b := openEmbedded(t).Bucket(BucketSpec{Name: "results", Version: 1, MaxBytes: 4 << 20})
	value := noise(1500 << 10)
	for i := range 3 {
		require.NoError(t, b.Put(t.Context(), fmt.Sprint(i), value))
	}
	_, _, err := b.Get(t.Context(), "0")
	require.ErrorIs(t, err, fs.ErrNotExist, "a value that lost a part is gone")
	assert.True(t, bytes.Equal(value, mustGet(t, b, "2")))
	require.ErrorContains(t, b.Put(t.Context(), "huge", noise(4<<20)), "does not fit")
	assert.True(t, bytes.Equal(value, mustGet(t, b, "1")), "a refused value evicts nothing")
}

func TestValuesExpire(t *testing.T) {
	b := openEmbedded(t).Bucket(BucketSpec{Name: "brief", Version: 1, TTL: 200 * time.Millisecond})
	require.NoError(t, b.Put(t.Context(), "k", []byte("v")))
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, _, err := b.Get(t.Context(), "k")
		assert.ErrorIs(c, err, fs.ErrNotExist)
	}, eventually, poll)
}

func TestNewerBucketIsRefused(t *testing.T) {
	s := openEmbedded(t)
	require.NoError(t, s.Bucket(BucketSpec{Name: "lists", Version: 1}).Put(t.Context(), "k", []byte("old")))
	assert.Equal(t, "old", string(mustGet(t, s.Bucket(BucketSpec{Name: "lists", Version: 2}), "k")))
	_, _, err := s.Bucket(BucketSpec{Name: "lists", Version: 1}).Get(t.Context(), "k")
	require.ErrorContains(t, err, "newer version of Omni")
}

// watch keeps a copy of a bucket, and returns a function that waits for a value.
func watch(t *testing.T, b *Bucket) (seen *sync.Map, await func(key string, want []byte)) {
	seen = &sync.Map{}
	require.NoError(t, b.Watch(t.Context(), func(key string, value []byte) { seen.Store(key, value) }))
	return seen, func(key string, want []byte) {
		t.Helper()
		require.Eventually(t, func() bool {
			got, ok := seen.Load(key)
			return ok && assert.ObjectsAreEqual(want, got)
		}, eventually, poll)
	}
}

func TestWatchOutlivesTheHost(t *testing.T) {
	opts := Options{DataDir: t.TempDir(), InProcess: true}
	spec := BucketSpec{Name: "registry", Version: 1}
	first := open(t, opts)
	require.NoError(t, first.Bucket(spec).Put(t.Context(), "before", []byte("1")))

	b := open(t, opts).Bucket(spec)
	seen, await := watch(t, b)
	_, replayed := seen.Load("before")
	require.True(t, replayed, "Watch returns after the replay")

	require.NoError(t, first.Close())
	large := noise(1 << 20)
	require.NoError(t, b.Put(t.Context(), "after", large))
	require.NoError(t, b.Put(t.Context(), "empty", nil))
	require.NoError(t, b.Delete(t.Context(), "before"))
	await("after", large)
	await("empty", []byte{})
	await("before", nil)
}
