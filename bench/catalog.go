//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	searchLimit = 10
	// markersPerQuery is below searchLimit, to leave room for chance matches.
	markersPerQuery = 8
)

// catalogs measures start-up, search and memory with none, a tenth and all of a large catalog.
func (r *rig) catalogs(ctx context.Context) error {
	if r.data == "" {
		skip("catalog", "data")
		return nil
	}
	catalog, err := r.readCatalog(scaleCatalog)
	if err != nil {
		return err
	}
	queries, err := r.readQueries(agentQueries)
	if err != nil {
		return err
	}
	var tenth []catalogServer
	for i, server := range catalog {
		server.Tools[0]["description"] = fmt.Sprint(marker("ask", server), " ", marker("reply", server), " ", server.Tools[0]["description"])
		if i%10 == 0 {
			tenth = append(tenth, server)
		}
	}
	type run struct {
		starter
		catalog []catalogServer
	}
	lexical := r.omni("Omni", "", false)
	runs := []run{{lexical, nil}, {lexical, tenth}, {lexical, catalog}}
	if r.model != "" {
		runs = append(runs, run{r.omni("Omni with the model", r.model, false), catalog})
	}
	for _, p := range r.others {
		if p.Search != nil && p.Command != nil {
			runs = append(runs, run{r.peer(p), catalog})
		}
	}
	table("A large catalog", "Gateway", "Servers", "Tools", "Cold, until all are searchable", "Until idle", "Search p50", "Handshake p50", "Idle memory")
	for _, run := range runs {
		servers, tools := r.hostCatalog(run.catalog)
		err := run.with(ctx, servers, func(s *subject) error {
			c, err := s.as(0).connect(ctx)
			if err != nil {
				return err
			}
			if err := s.awaitSearchable(ctx, c, run.catalog); err != nil {
				return err
			}
			searchable := time.Since(s.started)
			idle := s.awaitIdle(ctx)
			var passes []time.Duration
			for start := time.Now(); time.Since(start) < r.duration; {
				pass, err := medianTime(len(queries), func(i int) error { return c.expect(ctx, s.search(queries[i].Query), `"result"`) })
				if err != nil {
					return err
				}
				passes = append(passes, pass)
			}
			memory := s.restingMemory(ctx)
			handshake, err := medianTime(200, func(int) error { _, err := s.as(0).connect(ctx); return err })
			row(run.name, len(servers), tools, searchable, idle, percentile(passes, 50), handshake, memory)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// marker is a made-up word that only one server has. A search for its "ask"
// word shows its "reply" word once it is indexed, whatever the gateway's format.
func marker(role string, server catalogServer) string {
	sum := sha256.Sum256([]byte(role + server.Name))
	word := sum[:10]
	for i := range word {
		word[i] = "bcdfghjkmpqvwxz"[word[i]%15]
	}
	return string(word)
}

func (s *subject) awaitSearchable(ctx context.Context, c *client, catalog []catalogServer) error {
	for group := range slices.Chunk(catalog, markersPerQuery) {
		var words []string
		for _, server := range group {
			words = append(words, marker("ask", server))
		}
		err := until(ctx, 15*time.Minute, func() error {
			reply, err := c.call(ctx, s.search(strings.Join(words, " ")))
			for _, server := range group {
				if !bytes.Contains(reply, []byte(marker("reply", server))) {
					pause(ctx, time.Since(s.started)/50) // asking must not be what slows it
					return errors.Join(err, fmt.Errorf("%s is not searchable: %.400s", server.Name, reply))
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitIdle returns how long after its start the subject's background work, such
// as embedding, ended. It returns zero if that takes over ten minutes.
func (s *subject) awaitIdle(ctx context.Context) time.Duration {
	for ctx.Err() == nil && time.Since(s.started) < 10*time.Minute {
		since, before := time.Since(s.started), s.usage().cpu
		if pause(ctx, time.Second); s.usage().cpu-before < 100*time.Millisecond {
			return since
		}
	}
	return 0
}
