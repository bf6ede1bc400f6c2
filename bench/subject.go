//go:build linux

package main

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
)

const (
	proxyCommand = "reverse-proxy"
	// callerCount spreads load, because one caller may have only 256 calls in flight.
	callerCount = 4
	riderID     = `{"id":"r-1"}`
)

// A subject is a running way to reach the backend.
type subject struct {
	process
	endpoint
	tokens []string
	call   func(tool string) request
	search func(query string) request
}

// A starter starts a subject in front of some mcpServers.
type starter struct {
	name  string
	start func(ctx context.Context, servers object) (*subject, error)
}

// as is the endpoint for the nth caller.
func (s *subject) as(n int) endpoint {
	e := s.endpoint
	if len(s.tokens) > 0 {
		e.token = s.tokens[n%len(s.tokens)]
	}
	return e
}

func plainCall(tool string) request { return request{tool, []byte(riderID)} }

func invoke(server, tool string, arguments any, more object) request {
	all := object{"server": server, "tool": tool, "arguments": arguments}
	maps.Copy(all, more)
	return request{"invoke_tool", encode(all)}
}

func (r *rig) direct() starter {
	return starter{"Direct", func(context.Context, object) (*subject, error) {
		return &subject{process: process{stop: func() {}}, endpoint: endpoint{url: r.backend.url + "/trips"}, call: plainCall}, nil
	}}
}

// reverseProxy runs in a process of its own, so that its CPU time can be read.
func (r *rig) reverseProxy() starter {
	return starter{"ReverseProxy", func(ctx context.Context, _ object) (*subject, error) {
		address, err := freeAddress()
		if err != nil {
			return nil, err
		}
		p, err := launch(ctx, exec.Command("/proc/self/exe", proxyCommand, address, r.backend.url), address, filepath.Join(r.dir, "proxy.log"))
		return &subject{process: p, endpoint: endpoint{url: "http://" + address + "/trips"}, call: plainCall}, err
	}}
}

func runIfReverseProxy() {
	if len(os.Args) != 4 || os.Args[1] != proxyCommand {
		return
	}
	target, _ := url.Parse(os.Args[3])
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = web.Transport
	fmt.Fprintln(os.Stderr, http.ListenAndServe(os.Args[2], proxy))
	os.Exit(1)
}

func token(n int) string { return fmt.Sprintf("bench-token-for-caller-%d", n) }

// omniConfig switches on what a team would: callers with tokens, rules, a
// condition and redaction. The audit is always on. The search is lexical without a model.
func omniConfig(servers object, model string) object {
	callers := object{}
	for n := range callerCount {
		callers[fmt.Sprint("caller-", n)] = object{"token": token(n), "metrics": true}
	}
	search := object{"lexical": true}
	if model != "" {
		search = object{"model": model}
	}
	return object{"mcpServers": servers, "callers": callers, "search": search, "defaults": object{"policy": object{
		"denied_tools": []string{"drop_everything"}, "conditions": []string{`caller.kind == "agent"`}, "redact_fields": []string{"email"},
	}}}
}

func (r *rig) omni(name, model string, modern bool) starter {
	return starter{name, func(ctx context.Context, servers object) (*subject, error) {
		h, err := r.newHome(omniConfig(servers, model))
		if err != nil {
			return nil, err
		}
		return h.serve(ctx, modern)
	}}
}

func (h home) serve(ctx context.Context, modern bool) (*subject, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	s := &subject{endpoint: endpoint{url: "http://" + address + "/mcp", modern: modern}}
	for n := range callerCount {
		s.tokens = append(s.tokens, token(n))
	}
	s.call = func(tool string) request { return invoke("trips", tool, object{"id": "r-1"}, nil) }
	s.search = func(query string) request {
		return request{"discover_tools", encode(object{"query": query, "limit": searchLimit})}
	}
	s.process, err = launch(ctx, h.command(context.WithoutCancel(ctx), "serve", "--http", address), address, h.path("omni.log"))
	s.owns = runningBinary(h.binary)
	return s, err
}

// with runs measure on a subject that is started for it.
func (s starter) with(ctx context.Context, servers object, measure func(*subject) error) error {
	running, err := s.start(ctx, servers)
	if err == nil {
		defer running.stop()
		err = measure(running)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}
