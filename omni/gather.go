package omni

import (
	"context"
	"time"

	"omnimcp/upstream"
)

// refreshWait is how long discovery waits for a fresher list than it has.
const refreshWait = 500 * time.Millisecond

// A shelf is one server as a caller finds it. Its listing is nil while the
// server's tools are not known.
type shelf struct {
	*access
	*listing
}

// An ask is a request for a server's list that is under way. Searches share it,
// and none waits for it beyond a time from its start, so a server that hangs
// delays only the first.
type ask struct {
	began time.Time
	// loaded is closed once any saved list is at hand, and done once list is set.
	loaded, done chan struct{}
	list         *upstream.List
}

type askKey struct {
	server *upstream.Server
	owner  string
}

// gather returns the listings of the servers that the caller may use.
func (g *Gateway) gather(ctx context.Context, c *catalog, caller Caller, servers []*server) []shelf {
	who, profile := caller.identity(), c.profileOf(caller)
	shelves, asks := make([]shelf, 0, len(servers)), map[int]*ask{}
	for _, s := range servers {
		a := c.access(profile, s)
		if a == nil {
			continue
		}
		found := shelf{access: a}
		if s.isBuiltin() {
			found.listing = s.listings[""]
		} else if s.up != nil { // else it is switched off
			if list, stale := s.up.Known(who); stale {
				asks[len(shelves)] = g.ask(s.up, who)
			} else {
				found.listing = g.listing(s, list)
			}
		}
		shelves = append(shelves, found)
	}
	for i, ask := range asks {
		s := shelves[i].server
		shelves[i].listing = g.listing(s, g.await(ctx, ask, s.up, who))
	}
	return shelves
}

func (g *Gateway) ask(up *upstream.Server, who upstream.Identity) *ask {
	key := askKey{up, up.Owner(who)}
	a := &ask{began: time.Now(), loaded: make(chan struct{}), done: make(chan struct{})}
	if running, found := g.asks.LoadOrStore(key, a); found {
		return running.(*ask)
	}
	go func() {
		defer close(a.done)
		defer g.asks.Delete(key)
		up.Saved(g.ctx, who)
		close(a.loaded)
		a.list, _ = up.Tools(g.ctx, who) // the server's status says why not
	}()
	return a
}

func (g *Gateway) await(ctx context.Context, a *ask, up *upstream.Server, who upstream.Identity) *upstream.List {
	until := func(done <-chan struct{}, wait time.Duration) bool {
		select {
		case <-done:
			return true
		default:
		}
		select {
		case <-done:
			return true
		case <-ctx.Done():
		case <-time.After(time.Until(a.began.Add(wait))):
		}
		return false
	}
	wait := g.opts.StartWait
	if up.State() == upstream.Down {
		wait = refreshWait
	}
	until(a.loaded, wait)
	if list, _ := up.Known(who); list != nil {
		wait = refreshWait
	}
	if until(a.done, wait) && a.list != nil {
		return a.list
	}
	list, _ := up.Known(who)
	return list
}

// Prepare learns the tools of every server that a caller may use, and waits
// until the search model, if there is one, has read them.
func (g *Gateway) Prepare(ctx context.Context, caller Caller, progress func(done, total int)) error {
	c, _ := g.settled(ctx) // searching works even while NATS is away
	if err := g.search.update(g.gather(ctx, c, caller, c.servers)); err != nil {
		return err
	}
	return g.search.index.Wait(ctx, progress)
}

// Warm indexes the saved lists, so that the first search need not. It starts no server.
func (g *Gateway) Warm(ctx context.Context) {
	c, _ := g.settled(ctx) // what is missing now, a search finds later
	var shelves []shelf
	for _, s := range c.servers {
		if s.up != nil && ctx.Err() == nil {
			shelves = append(shelves, shelf{&access{server: s}, g.listing(s, s.up.Saved(ctx, upstream.Identity{}))})
		}
	}
	if err := g.search.update(shelves); err != nil {
		g.log.Warn("the saved tool lists were not indexed", "error", err)
	}
}
