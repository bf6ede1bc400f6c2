//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
)

// A peer is another gateway. docs/figures.md describes the file of peers.
type peer struct {
	Name, URL string
	// Command starts it, with $SERVERS naming an mcpServers file. Without one, it is already running.
	Command []string
	// Call and Search have $TOOL and $QUERY in them.
	Call, Search *request
}

func readPeers(path string) (peers []peer, err error) {
	if path == "" {
		return nil, nil
	}
	if err := readJSON(path, &peers); err != nil {
		return nil, err
	}
	for _, p := range peers {
		if p.Name == "" || p.URL == "" || p.Call == nil {
			return nil, fmt.Errorf("%s: each peer needs a name, a url and a call", path)
		}
	}
	return peers, nil
}

func readJSON(path string, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// fill returns a function that puts its text in the place of a word.
func (r *request) fill(word string) func(string) request {
	return func(text string) request {
		quoted := encode(text)
		return request{strings.ReplaceAll(r.Name, word, text), bytes.ReplaceAll(r.Arguments, []byte(word), quoted[1:len(quoted)-1])}
	}
}

func (r *rig) peer(p peer) starter {
	return starter{p.Name, func(ctx context.Context, servers object) (*subject, error) {
		s := &subject{process: process{stop: func() {}}, endpoint: endpoint{url: p.URL}, call: p.Call.fill("$TOOL"), search: p.Search.fill("$QUERY")}
		address, err := url.Parse(p.URL)
		if err != nil || len(p.Command) == 0 {
			return s, err
		}
		h, err := r.newHome(object{"mcpServers": servers})
		if err != nil {
			return nil, err
		}
		cmd := exec.Command(p.Command[0], p.Command[1:]...)
		cmd.Dir, cmd.Env = h.dir, append(os.Environ(), "SERVERS="+h.path("omni.json"))
		s.process, err = launch(ctx, cmd, address.Host, h.path("peer.log"))
		return s, err
	}}
}
