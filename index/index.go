// Package index finds the tools and servers that fit a query.
//
// Words are matched with BM25F over a bleve index. With a model attached,
// meaning counts too. A server's tier, eval score and health then settle close
// matches. The order depends only on what is indexed, never on how it arrived.
package index

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
)

// A Server is one listing of tools, with what is known of its quality.
type Server struct {
	// Key is unique in the index. A server may have a listing per credential.
	Key                      string
	Name, Title, Description string
	Keywords                 []string
	// Tier is 1 for the best servers. Zero means none, and ranks last.
	Tier int
	// EvalScore is between 0 and 1.
	EvalScore  float64
	Deprecated bool
	Tools      []Tool
}

// A Tool is the searchable text of one tool.
type Tool struct {
	Name, Title, Description string
	Keywords                 []string
	// InputSchema may be missing or broken: whatever can be read is indexed.
	InputSchema json.RawMessage
}

// Options configure an Index.
type Options struct {
	// Model adds search by meaning. Nil matches words only.
	Model *Model
	// Logger hears about the model. Nil discards.
	Logger *slog.Logger
}

// An Index is safe for concurrent use. Searches read an immutable snapshot, so
// they never wait for a change.
type Index struct {
	semantic *semantic // nil without a model
	current  atomic.Pointer[snapshot]
	writing  sync.Mutex
}

// New returns an empty index. A model is loaded in the background.
func New(opts Options) *Index {
	ix := &Index{}
	ix.current.Store(&snapshot{})
	if opts.Model != nil {
		ix.semantic = newSemantic(*opts.Model, ix.current.Load, cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)))
	}
	return ix
}

// Put adds servers, replacing any with the same key. They are searchable when
// it returns. The index keeps their slices, which must not change afterwards.
func (ix *Index) Put(servers ...Server) error {
	ix.writing.Lock()
	defer ix.writing.Unlock()
	current := ix.current.Load()
	changes := map[string]*listing{}
	for _, server := range servers {
		if old := current.listings[server.Key]; old != nil && reflect.DeepEqual(old.Server, server) {
			delete(changes, server.Key)
			continue
		}
		changes[server.Key] = newListing(server)
	}
	return ix.apply(changes)
}

// Remove drops the servers with these keys, if there are any.
func (ix *Index) Remove(keys ...string) error {
	ix.writing.Lock()
	defer ix.writing.Unlock()
	changes := map[string]*listing{}
	for _, key := range keys {
		changes[key] = nil
	}
	return ix.apply(changes)
}

func (ix *Index) apply(changes map[string]*listing) error {
	if len(changes) == 0 {
		return nil
	}
	next, err := ix.current.Load().with(changes)
	if err != nil {
		return fmt.Errorf("indexing tools: %w", err)
	}
	ix.current.Store(next)
	if ix.semantic != nil {
		ix.semantic.wake()
	}
	return nil
}

// Wait returns once everything that was put has its vector, or the model has
// failed. It calls progress, if that is set, a few times a second.
func (ix *Index) Wait(ctx context.Context, progress func(done, total int)) error {
	if ix.semantic == nil {
		return nil
	}
	return ix.semantic.wait(ctx, progress)
}

// Close stops the index's background work.
func (ix *Index) Close() {
	if ix.semantic != nil {
		ix.semantic.close()
	}
}
