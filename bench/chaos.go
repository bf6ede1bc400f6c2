//go:build linux

package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"omnimcp/testdata/fakemcp"
)

var chaosServers = []string{"steady", "crashing", "reconfigured", "remote", "flapping"}

// A chaos is a set of real MCP servers, of both eras and transports, that keep changing.
type chaos struct {
	home             home
	journal          string
	remote, flapping *httptest.Server
	up               atomic.Pointer[http.Handler] // nil while flapping is down
}

func newChaos(h home) *chaos {
	c := &chaos{home: h, journal: h.path("journal")}
	c.remote = httptest.NewServer(fakemcp.New(fakemcp.Options{Journal: c.journal}).Handler())
	c.flapping = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler := c.up.Load()
		if handler == nil {
			panic(http.ErrAbortHandler)
		}
		(*handler).ServeHTTP(w, r)
	}))
	c.flap()
	return c
}

func (c *chaos) close() {
	_ = c.remote.Config.Close()
	_ = c.flapping.Config.Close()
}

// flap takes the flapping server down, or brings it back with none of its sessions.
func (c *chaos) flap() {
	if c.up.Swap(nil) != nil {
		c.flapping.CloseClientConnections()
		return
	}
	c.up.Store(new(fakemcp.New(fakemcp.Options{Legacy: true, Journal: c.journal}).Handler()))
}

// reconfigure writes a config in which one server's launch settings are new.
func (c *chaos) reconfigure(round int) error {
	child := func(legacy bool, generation int) object {
		command, args := fakemcp.Command(fakemcp.Options{Legacy: legacy, Journal: c.journal})
		return object{"command": command, "args": args, "env": object{"GENERATION": fmt.Sprint(generation)}}
	}
	config := omniConfig(object{
		"steady": child(false, 0), "crashing": child(true, 0), "reconfigured": child(round%2 == 0, round),
		"remote": object{"url": c.remote.URL}, "flapping": object{"url": c.flapping.URL},
	}, "")
	config["defaults"].(object)["timeout"] = "1s"
	config["results"] = object{"ttl": "30s"}
	return c.home.configure(config)
}

func (c *chaos) disturb(ctx context.Context) error {
	for round := 1; ctx.Err() == nil; round++ {
		pause(ctx, 4*time.Second)
		c.flap()
		pause(ctx, time.Second)
		c.flap()
		if err := c.reconfigure(round); err != nil {
			return err
		}
	}
	return nil
}
