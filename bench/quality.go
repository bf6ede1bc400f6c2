//go:build linux

package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
)

var qualitySets = []struct{ name, catalog, queries string }{
	{"BFCL live", "bfcl-live/catalog.json", "bfcl-live/queries.jsonl"},
	{"LiveMCPBench tasks", liveCatalog, "livemcpbench/queries.jsonl"},
	{"Agent searches", liveCatalog, agentQueries},
	{"Agent searches", scaleCatalog, agentQueries},
}

// quality scores search with omni eval. Ranking is tuned on the queries whose id
// hashes to an even first byte, so the other half shows what is real.
func (r *rig) quality(ctx context.Context) error {
	if r.data == "" {
		skip("quality", "data")
		return nil
	}
	table("Search quality, as hit@1 / hit@5 / MRR", "Queries", "Tools", "Search", "All", "Tuning half", "Held-out half", "All, with random tiers")
	for _, mode := range []struct{ name, model string }{{"lexical", ""}, {"with the model", r.model}} {
		if mode.name != "lexical" && mode.model == "" {
			continue
		}
		h, err := r.newHome(object{"search": omniConfig(nil, mode.model)["search"]})
		if err != nil {
			return err
		}
		for _, set := range qualitySets {
			catalog, err := r.readCatalog(set.catalog)
			if err != nil {
				return err
			}
			queries, err := r.readQueries(set.queries)
			if err != nil {
				return err
			}
			var all []byte
			var halves [2][]byte
			for _, query := range queries {
				half := sha256.Sum256([]byte(query.ID))[0] % 2
				all, halves[half] = append(all, query.line...), append(halves[half], query.line...)
			}
			tiered, tools := withRandomTiers(catalog)
			cells := []any{fmt.Sprintf("%s (%d)", set.name, len(queries)), tools, mode.name}
			for _, run := range []struct {
				catalog []catalogServer
				queries []byte
			}{{catalog, all}, {catalog, halves[0]}, {catalog, halves[1]}, {tiered, all}} {
				scores, err := h.evaluate(ctx, run.catalog, run.queries)
				if err != nil {
					return err
				}
				cells = append(cells, scores)
			}
			row(cells...)
		}
	}
	return nil
}

func withRandomTiers(catalog []catalogServer) (tiered []catalogServer, tools int) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, server := range catalog {
		server.Tier, server.EvalScore = 1+random.IntN(3), random.Float64()
		tiered, tools = append(tiered, server), tools+len(server.Tools)
	}
	return tiered, tools
}

func (h home) evaluate(ctx context.Context, catalog []catalogServer, queries []byte) (string, error) {
	for name, data := range map[string][]byte{"catalog.json": encode(object{"servers": catalog}), "queries.jsonl": queries} {
		if err := os.WriteFile(h.path(name), data, 0o600); err != nil {
			return "", err
		}
	}
	out, err := h.output(ctx, "eval", h.path("queries.jsonl"), "--catalog", h.path("catalog.json"), "--json")
	if err != nil {
		return "", err
	}
	var scores struct {
		Hit1 float64 `json:"hit@1"`
		Hit5 float64 `json:"hit@5"`
		MRR  float64
	}
	err = json.Unmarshal(out, &scores)
	return strings.ReplaceAll(fmt.Sprintf("%.3f / %.3f / %.3f", scores.Hit1, scores.Hit5, scores.MRR), "0.", "."), err
}
