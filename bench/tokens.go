//go:build linux

package main

import (
	"context"
	"encoding/json"

	"github.com/tiktoken-go/tokenizer/codec"
)

// tokens counts what a model reads, with OpenAI's o200k_base.
func (r *rig) tokens(ctx context.Context) error {
	if r.data == "" {
		skip("tokens", "data")
		return nil
	}
	catalog, err := r.readCatalog(liveCatalog)
	if err != nil {
		return err
	}
	queries, err := r.readQueries(agentQueries)
	if err != nil {
		return err
	}
	encoding := codec.NewO200kBase()
	count := func(text []byte) int {
		n, _ := encoding.Count(string(text)) // it fails only if its pattern is wrong
		return n
	}
	direct := 0
	for _, server := range catalog {
		direct += count(encode(server.Tools))
	}
	servers, tools := r.hostCatalog(catalog)
	return r.omni("Omni", "", false).with(ctx, servers, func(s *subject) error {
		c, err := s.as(0).connect(ctx)
		if err != nil {
			return err
		}
		var standing struct {
			Instructions string
			Tools        json.RawMessage
		}
		if err := decodeAnswer(&standing)(c.ask(ctx, "tools/list", "", "")); err != nil {
			return err
		}
		modern := &client{endpoint: endpoint{s.url, token(0), true}}
		if err := decodeAnswer(&standing)(modern.ask(ctx, "server/discover", "", "")); err != nil {
			return err
		}
		s.awaitIdle(ctx)
		var sizes []int
		for _, query := range queries {
			var result struct{ Content []struct{ Text string } }
			if err := decodeAnswer(&result)(c.call(ctx, request{"discover_tools", encode(object{"query": query.Query})})); err != nil {
				return err
			}
			sizes = append(sizes, count([]byte(result.Content[0].Text)))
		}
		table("Tokens", "Tools", "Listed directly", "Omni's tools and instructions", "Search reply, median", "Search reply, p95")
		row(tools, direct, count(standing.Tools)+count([]byte(standing.Instructions)), percentile(sizes, 50), percentile(sizes, 95))
		return nil
	})
}

func decodeAnswer(result any) func([]byte, error) error {
	return func(reply []byte, err error) error {
		if err != nil {
			return err
		}
		return decodeResult(reply, result)
	}
}
