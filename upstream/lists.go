package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"time"
)

// How long a list that came with no TTL, or a TTL of zero, is good for. Taking
// zero at its word would make every search ask every server.
const (
	connectedTTL = 10 * time.Second
	searchTTL    = 5 * time.Minute
)

const (
	listRetryPause = 5 * time.Second
	noticePause    = 100 * time.Millisecond
	savedVersion   = 1
	// fromStore dates a list that was fetched by another process.
	fromStore = -1
)

// A cachedList is immutable. Whether it is fresh follows from the server's own
// counts, so a write that the cache drops or delays costs a fetch and no more.
type cachedList struct {
	list             *List
	digest           string
	size             int64
	fetched          time.Time
	ttl              time.Duration
	announced        bool
	notices, endings int64
}

// savedList is the stored form.
type savedList struct {
	Version int             `json:"v"`
	Fetched time.Time       `json:"fetched"`
	TTL     time.Duration   `json:"ttl_ns"`
	List    json.RawMessage `json:"list"`
}

// Known returns the list that is at hand for who, or nil, and whether
// [Server.Tools] would do better. It never waits.
func (s *Server) Known(who Identity) (list *List, stale bool) {
	cached := s.cached(who)
	if cached == nil {
		return nil, true
	}
	return cached.list, s.worthRefreshing(cached)
}

// Tools returns a list that is good enough to search. It starts a process only
// if no list was ever saved. When a refresh fails, the old list serves.
func (s *Server) Tools(ctx context.Context, who Identity) (*List, error) {
	cached := s.load(ctx, who)
	if cached != nil && !s.worthRefreshing(cached) {
		return cached.list, nil
	}
	list, err := s.fetch(ctx, who, cached)
	if err != nil && cached != nil {
		return cached.list, nil
	}
	return list, err
}

// Saved returns the list that is at hand or was saved, or nil. It asks no server.
func (s *Server) Saved(ctx context.Context, who Identity) *List {
	cached := s.load(ctx, who)
	if cached == nil {
		return nil
	}
	return cached.list
}

// Current returns the list of the running server, which a call should go by.
// One that came with no TTL and no promise of notices may be up to maxAge old.
func (s *Server) Current(ctx context.Context, who Identity, maxAge time.Duration) (*List, error) {
	cached := s.cached(who)
	if cached != nil && cached.endings == s.endings.Load() && s.fresh(cached, maxAge) {
		return cached.list, nil
	}
	return s.fetch(ctx, who, cached)
}

func (s *Server) fresh(c *cachedList, unsaid time.Duration) bool {
	age := time.Since(c.fetched)
	switch {
	case c.notices != s.notices.Load():
		return false
	case c.ttl > 0:
		return age < c.ttl
	}
	return c.endings != fromStore && age < unsaid || c.announced && c.endings == s.endings.Load()
}

func (s *Server) worthRefreshing(c *cachedList) bool {
	connected := c.endings == s.endings.Load()
	if connected && s.fresh(c, connectedTTL) || !connected && s.fresh(c, searchTTL) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return (s.spec.Command == "" || s.state() == Running) && time.Now().After(s.listRetryAt)
}

// Owner names whose credential is used for who. It is empty unless the server's
// credential differs by caller.
func (s *Server) Owner(who Identity) string {
	if s.spec.Auth.perCaller() {
		return who.Caller
	}
	return ""
}

func (s *Server) listKey(owner string) string {
	if owner == "" {
		return s.digest
	}
	return s.digest + "." + digest([]byte(owner))
}

func (s *Server) cached(who Identity) *cachedList {
	cached, ok := s.pool.cache.Get(s.listKey(s.Owner(who)))
	if !ok && s.Owner(who) != "" {
		cached, _ = s.pool.cache.Get(s.digest) // a public list
	}
	return cached
}

func (s *Server) remember(owner string, c *cachedList) {
	s.pool.cache.Set(s.listKey(owner), c, c.size)
	s.pool.cache.Wait()
}

// load returns the cached list, or else the saved one, or nil.
func (s *Server) load(ctx context.Context, who Identity) *cachedList {
	if cached := s.cached(who); cached != nil || s.pool.opts.Lists == nil {
		return cached
	}
	owner := s.Owner(who)
	data, err := s.pool.opts.Lists.Load(ctx, s.listKey(owner))
	if errors.Is(err, fs.ErrNotExist) && owner != "" {
		owner = ""
		data, err = s.pool.opts.Lists.Load(ctx, s.digest)
	}
	var saved savedList
	list := &List{Owner: owner}
	if err != nil || json.Unmarshal(data, &saved) != nil || saved.Version != savedVersion || json.Unmarshal(saved.List, list) != nil {
		return nil
	}
	c := &cachedList{list: list, digest: digest(saved.List), size: int64(len(data)), fetched: saved.Fetched, ttl: saved.TTL, endings: fromStore}
	if newer := s.cached(who); newer != nil {
		return newer
	}
	s.pool.whileOpen(func() { s.remember(owner, c) })
	return c
}

// fetch asks the server for a newer list than old, which may be nil, once for
// everyone who waits. It goes on if they leave.
func (s *Server) fetch(ctx context.Context, who Identity, old *cachedList) (*List, error) {
	outcome := s.fetches.DoChan(s.Owner(who), func() (list any, err error) {
		// Another fetch may have ended since the caller looked.
		if c := s.cached(who); c != nil && c != old && c.endings != fromStore && c.notices == s.notices.Load() {
			return c.list, nil
		}
		if !s.pool.whileOpen(func() { list, err = s.download(who) }) {
			return nil, errClosed
		}
		return list, err
	})
	select {
	case o := <-outcome:
		list, _ := o.Val.(*List)
		return list, o.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Server) download(who Identity) (*List, error) {
	var l *listing
	c := &cachedList{}
	err := s.use(s.pool.ctx, who, false, func(conn conn) (err error) {
		ctx, cancel := context.WithTimeout(s.pool.ctx, s.spec.StartTimeout)
		defer cancel()
		c.notices, c.endings = s.notices.Load(), s.endings.Load()
		l, err = conn.list(ctx)
		return err
	})
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.listRetryAt = time.Now().Add(listRetryPause)
		if s.status.Error == "" {
			s.status.State, s.status.Error = Down, "listing its tools: "+err.Error()
		}
		return nil, err
	}
	c.fetched, c.ttl, c.announced, c.list = time.Now(), l.ttl, l.announced, &l.List
	if !l.public {
		c.list.Owner = s.Owner(who)
	}
	return s.adopt(who, c)
}

// adopt caches a list that was just fetched, and saves it if it is news.
func (s *Server) adopt(who Identity, c *cachedList) (*List, error) {
	encoded, err := json.Marshal(c.list)
	if err != nil {
		return nil, err
	}
	c.digest, c.size = digest(encoded), int64(len(encoded))
	old := s.cached(who)
	changed := old == nil || old.digest != c.digest || old.list.Owner != c.list.Owner
	if !changed {
		c.list = old.list
	}
	if c.list.Owner != s.Owner(who) {
		s.pool.cache.Del(s.listKey(s.Owner(who))) // it used to be private
	}
	s.remember(c.list.Owner, c)
	if changed {
		s.pool.work.Go(func() { s.pool.opts.OnChange(s.spec.Name, c.list) })
	}
	if changed && s.pool.opts.Lists != nil {
		s.pool.work.Go(func() { s.save(c, encoded) }) // download is counted, so Close has not finished waiting
	}
	return c.list, nil
}

// save outlasts the pool's closing, because a command exits right after its search.
func (s *Server) save(c *cachedList, list json.RawMessage) {
	s.saving.Lock()
	defer s.saving.Unlock()
	if latest, ok := s.pool.cache.Get(s.listKey(c.list.Owner)); ok && latest.digest != c.digest {
		return
	}
	data, err := json.Marshal(savedList{savedVersion, c.fetched, c.ttl, list})
	if err == nil {
		err = s.pool.opts.Lists.Save(context.WithoutCancel(s.pool.ctx), s.listKey(c.list.Owner), data)
	}
	if err != nil {
		s.log.Debug("the tool list was not saved", "error", err)
	}
}

// listChanged follows a server's change notices, however fast they come.
func (s *Server) listChanged() {
	s.notices.Add(1)
	if s.spec.Auth.perCaller() || s.following.Swap(true) {
		return
	}
	s.pool.background(func() {
		for seen := int64(0); seen != s.notices.Load() && s.State() == Running && s.pool.ctx.Err() == nil; time.Sleep(noticePause) {
			seen = s.notices.Load()
			who := s.anyUser()
			_, _ = s.fetch(s.pool.ctx, who, s.cached(who)) // on failure the list stays stale
		}
		s.following.Store(false)
	})
}

// anyUser names an open connection.
func (s *Server) anyUser() Identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.links {
		return *l.who.Load()
	}
	return Identity{}
}
