package omni

import (
	"context"
	"path/filepath"
	"strings"
	"sync"

	"omnimcp/index"
	"omnimcp/omni/config"
	"omnimcp/upstream"
)

// searchIndex keeps the index in step with the listings that searches bring.
type searchIndex struct {
	index *index.Index

	mu      sync.RWMutex
	serials map[string]int64 // by key
	writing sync.Mutex
}

func newSearchIndex(ix *index.Index) *searchIndex {
	return &searchIndex{index: ix, serials: map[string]int64{}}
}

func (x *searchIndex) close() { x.index.Close() }

// ModelFolder is where a downloaded model is kept, and found with no setting.
func ModelFolder(dataDir string) string { return filepath.Join(dataDir, "model") }

// SearchModel returns the model that the settings choose, or nil for none.
func SearchModel(settings config.Search, dataDir string) *index.Model {
	m := &index.Model{Folder: settings.Model, CacheDir: filepath.Join(dataDir, "vectors")}
	switch e := settings.Embeddings; {
	case settings.Lexical:
		return nil
	case e != nil:
		m.URL, m.Name, m.APIKey = e.URL, e.Model, e.APIKey
	case m.Folder == "":
		m.Folder, m.Optional = ModelFolder(dataDir), true
	}
	return m
}

func (x *searchIndex) missing(shelves []shelf) (missing []shelf) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, s := range shelves {
		if s.listing != nil && x.serials[s.key] < s.serial {
			missing = append(missing, s)
		}
	}
	return missing
}

func (x *searchIndex) update(shelves []shelf) error {
	if shelves = x.missing(shelves); shelves == nil {
		return nil
	}
	x.writing.Lock()
	defer x.writing.Unlock()
	shelves = x.missing(shelves)
	servers := make([]index.Server, len(shelves))
	for i, s := range shelves {
		servers[i] = s.indexed()
	}
	if err := x.index.Put(servers...); err != nil {
		return err
	}
	private := map[string]*server{}
	x.mu.Lock()
	for _, s := range shelves {
		if x.serials[s.key] = s.serial; s.list.Owner != "" {
			private[s.server.name] = s.server
		}
	}
	x.mu.Unlock()
	// There is a private list for each person, so they must leave the index as they leave their server.
	x.forget(func(name, owner string) bool { return private[name] != nil && !private[name].hasListing(owner) })
	return nil
}

func (s shelf) indexed() index.Server {
	tools := make([]index.Tool, len(s.tools))
	for i, t := range s.tools {
		tools[i] = index.Tool{Name: t.Name, Title: t.Title, Description: t.Description, Keywords: t.keywords, InputSchema: t.InputSchema}
	}
	return index.Server{
		Key: s.key, Name: s.server.name, Title: s.server.title, Description: s.server.description, Keywords: s.server.keywords,
		Tier: int(s.server.standing.tier), EvalScore: s.server.standing.score, Deprecated: s.server.deprecated(), Tools: tools,
	}
}

// forgetAllBut drops the servers that c has lost. No search would return them,
// but they would take up memory and weigh on the ranking.
func (x *searchIndex) forgetAllBut(c *catalog) {
	x.writing.Lock()
	defer x.writing.Unlock()
	x.forget(func(name, _ string) bool { return c.byName[name] == nil || c.byName[name].off != "" })
}

// forget needs the writing lock.
func (x *searchIndex) forget(isGone func(server, owner string) bool) {
	x.mu.Lock()
	var gone []string
	for key := range x.serials {
		if name, owner, _ := strings.Cut(key, "\x00"); isGone(name, owner) {
			gone = append(gone, key)
			delete(x.serials, key)
		}
	}
	x.mu.Unlock()
	_ = x.index.Remove(gone...) // at worst they stay, unseen
}

// A hit is a tool, or a whole server if tool is nil.
type hit struct {
	shelf
	tool        *tool
	explanation string
}

type finder func(*index.Index, context.Context, index.Query) (index.Results, error)

// find ranks what the shelves hold and their caller may use.
func (x *searchIndex) find(ctx context.Context, find finder, shelves []shelf, q index.Query) ([]hit, index.Results, error) {
	if err := x.update(shelves); err != nil {
		return nil, index.Results{}, err
	}
	byKey := make(map[string]shelf, len(shelves))
	for _, s := range shelves {
		if s.listing != nil {
			byKey[s.key] = s
		}
	}
	q.Allow = func(key, name string) bool {
		s, ok := byKey[key]
		return ok && (name == "" && s.visible() || s.byName[name] != nil && s.forbids(s.byName[name]) == "")
	}
	q.Failing = func(key string) bool {
		up := byKey[key].server.up
		return up != nil && up.State() == upstream.Down
	}
	results, err := find(x.index, ctx, q)
	hits := make([]hit, len(results.Hits))
	for i, h := range results.Hits {
		hits[i] = hit{byKey[h.Key], byKey[h.Key].byName[h.Tool], h.Explanation}
	}
	return hits, results, err
}
