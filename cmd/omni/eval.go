package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"omnimcp/index"
	"omnimcp/omni"
	"omnimcp/omni/config"
)

const (
	maxEvalBytes = 256 << 20
	// evalDepth is how far down a right tool still counts for MRR.
	evalDepth = 50
)

type toolName struct {
	Server string `json:"server"`
	Tool   string `json:"tool"`
}

type labelledQuery struct {
	ID       any        `json:"id"`
	Query    string     `json:"query"`
	Relevant []toolName `json:"relevant"`
	// Found is filled in for a miss.
	Found []toolName `json:"found"`
}

type score struct {
	Queries int     `json:"queries"`
	Hit1    float64 `json:"hit@1"`
	Hit5    float64 `json:"hit@5"`
	MRR     float64 `json:"mrr"`
}

// add keeps running means. A rank of 0 means not found.
func (s *score) add(rank int) {
	s.Queries++
	mean := func(mean *float64, counts bool, value float64) {
		if !counts {
			value = 0
		}
		*mean += (value - *mean) / float64(s.Queries)
	}
	mean(&s.Hit1, rank == 1, 1)
	mean(&s.Hit5, rank > 0 && rank <= 5, 1)
	mean(&s.MRR, rank > 0, 1/float64(rank))
}

type evaluation struct {
	score
	Servers map[string]*score `json:"servers"`
	Misses  []labelledQuery   `json:"misses"`
}

func newEvalCommand(a *app) *cobra.Command {
	var catalog string
	var lexical, write bool
	cmd := &cobra.Command{
		Use: "eval QUERIES", Short: "Score search against labelled queries",
		Long: `Eval runs each line of a file, {"id", "query", "relevant": [{"server", "tool"}]},
against your servers, or against a catalog, {"servers": [{"name", "tools": […]}]}.`,
		Example: "  omni eval queries.jsonl\n  omni eval queries.jsonl --catalog catalog.json --json", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			queries, err := readQueries(cmd, args[0])
			if err != nil {
				return err
			}
			cfg, err := config.Load(a.configPath)
			if err != nil {
				return err
			}
			cfg.Search.Lexical = cfg.Search.Lexical || lexical
			if catalog != "" {
				return a.evalCatalog(cmd, cfg.Search, catalog, queries)
			}
			s, err := a.open(cmd, omni.Options{Config: cfg, StartWait: commandWait})
			if err != nil {
				return err
			}
			defer s.Close()
			return s.evalServers(queries, write)
		},
	}
	cmd.Flags().StringVar(&catalog, "catalog", "", "search the tools in this `file` instead of your servers")
	cmd.Flags().BoolVar(&lexical, "lexical", false, "leave the model out")
	cmd.Flags().BoolVar(&write, "write-scores", false, "record each server's hit@5 as its eval score")
	cmd.MarkFlagsMutuallyExclusive("catalog", "write-scores")
	a.addCallerFlag(cmd)
	a.addJSONFlag(cmd)
	return cmd
}

func readQueries(cmd *cobra.Command, path string) (queries []labelledQuery, err error) {
	data, err := readText(cmd, path, maxEvalBytes)
	if err != nil {
		return nil, err
	}
	for dec := json.NewDecoder(bytes.NewReader(data)); ; {
		line := 1 + bytes.Count(data[:len(data)-len(bytes.TrimLeft(data[dec.InputOffset():], " \t\r\n"))], []byte("\n"))
		var q labelledQuery
		err := dec.Decode(&q)
		switch {
		case errors.Is(err, io.EOF) && queries != nil:
			return queries, nil
		case err != nil || q.Query == "" || len(q.Relevant) == 0 || slices.ContainsFunc(q.Relevant, func(t toolName) bool { return t.Server == "" || t.Tool == "" }):
			return nil, fmt.Errorf(`%s, line %d: expected one query to a line, as {"query": "…", "relevant": [{"server": "…", "tool": "…"}]}`, path, line)
		}
		queries = append(queries, q)
	}
}

func (a *app) evalCatalog(cmd *cobra.Command, settings config.Search, path string, queries []labelledQuery) error {
	data, err := readText(cmd, path, maxEvalBytes)
	if err != nil {
		return err
	}
	var catalog struct {
		Servers []struct {
			index.Server
			Tier  json.RawMessage
			Score float64 `json:"eval_score"`
		}
	}
	if err := json.Unmarshal(data, &catalog); err != nil || len(catalog.Servers) == 0 {
		return fmt.Errorf(`%s is not a catalog, {"servers": [{"name": "…", "tools": […]}]}: %w`, path, cmp.Or(err, errors.New("it has no servers")))
	}
	servers := make([]index.Server, len(catalog.Servers))
	for i, s := range catalog.Servers {
		var tier config.Tier
		if s.Tier != nil {
			err = errors.Join(err, tier.UnmarshalText(bytes.Trim(s.Tier, `"`)))
		}
		servers[i] = s.Server
		servers[i].Key, servers[i].Tier, servers[i].EvalScore = s.Name, int(tier), s.Score
	}
	warnOfUnknownLabels(cmd.ErrOrStderr(), queries, func(want toolName) bool {
		return slices.ContainsFunc(servers, func(s index.Server) bool {
			return s.Name == want.Server && slices.ContainsFunc(s.Tools, func(t index.Tool) bool { return t.Name == want.Tool })
		})
	})
	dataDir, dirErr := config.DataDir(a.dataDir)
	ix := index.New(index.Options{Model: omni.SearchModel(settings, dataDir)})
	defer ix.Close()
	if err := cmp.Or(err, dirErr, ix.Put(servers...), ix.Wait(cmd.Context(), progressBar(cmd.ErrOrStderr(), "Reading tools"))); err != nil {
		return err
	}
	result, err := evaluate(queries, func(text string) (names []toolName, err error) {
		results, err := ix.Tools(cmd.Context(), index.Query{Text: text, Limit: evalDepth})
		for _, hit := range results.Hits {
			names = append(names, toolName{hit.Key, hit.Tool})
		}
		return names, err
	})
	if err != nil {
		return err
	}
	return a.printEvaluation(cmd.OutOrStdout(), result)
}

func (s *session) evalServers(queries []labelledQuery, write bool) error {
	if err := s.Prepare(s.ctx, s.caller, progressBar(s.cmd.ErrOrStderr(), "Reading tools")); err != nil {
		return err
	}
	for _, q := range queries {
		for i := range q.Relevant {
			q.Relevant[i].Server = s.CanonicalName(s.ctx, q.Relevant[i].Server)
		}
	}
	unknown := warnOfUnknownLabels(s.cmd.ErrOrStderr(), queries, func(want toolName) bool {
		var found toolName
		return json.Unmarshal([]byte(s.ToolSchema(s.ctx, s.caller, want.Server, want.Tool).Text()), &found) == nil && found == want
	})
	if unknown && write {
		return errors.New("no score was written; correct those labels first")
	}
	result, err := evaluate(queries, func(text string) ([]toolName, error) {
		reply := s.DiscoverTools(s.ctx, s.caller, omni.Query{Text: text, Limit: evalDepth})
		var page struct{ Tools []toolName }
		if reply.IsError() {
			return nil, errors.New(reply.Text())
		}
		err := json.Unmarshal([]byte(reply.Text()), &page)
		return page.Tools, err
	})
	if err != nil {
		return err
	}
	for name, score := range result.Servers {
		if write {
			err = errors.Join(err, s.SetEvalScore(s.ctx, operator(), name, math.Round(score.Hit5*1000)/1000))
		}
	}
	return errors.Join(s.printEvaluation(s.out(), result), err)
}

// warnOfUnknownLabels keeps a typo in a label from passing as a fault of the search.
func warnOfUnknownLabels(w io.Writer, queries []labelledQuery, exists func(toolName) bool) (warned bool) {
	seen := map[toolName]bool{}
	for _, q := range queries {
		for _, want := range q.Relevant {
			if !seen[want] && !exists(want) {
				fmt.Fprintf(w, "There is no tool %q on %q, so no search can find it; check the label's spelling.\n", want.Tool, want.Server)
				warned = true
			}
			seen[want] = true
		}
	}
	return warned
}

func evaluate(queries []labelledQuery, search func(string) ([]toolName, error)) (*evaluation, error) {
	result := &evaluation{Servers: map[string]*score{}, Misses: []labelledQuery{}}
	for _, q := range queries {
		hits, err := search(q.Query)
		if err != nil {
			return nil, err
		}
		rank := func(server string) int {
			return 1 + slices.IndexFunc(hits, func(hit toolName) bool {
				return slices.Contains(q.Relevant, hit) && (server == "" || hit.Server == server)
			})
		}
		result.add(rank(""))
		for i, want := range q.Relevant {
			if slices.IndexFunc(q.Relevant, func(t toolName) bool { return t.Server == want.Server }) == i {
				result.Servers[want.Server] = cmp.Or(result.Servers[want.Server], &score{})
				result.Servers[want.Server].add(rank(want.Server))
			}
		}
		if r := rank(""); r == 0 || r > 5 {
			q.Found = append([]toolName{}, hits[:min(len(hits), 5)]...)
			result.Misses = append(result.Misses, q)
		}
	}
	return result, nil
}

func (a *app) printEvaluation(w io.Writer, e *evaluation) error {
	if a.json {
		return printJSON(w, e)
	}
	t := newTable(w, "MISSED QUERY", "WANTED", "FIRST HIT")
	for _, miss := range e.Misses {
		first := append(miss.Found, toolName{})[0]
		t.row(shorten(miss.Query, 70), miss.Relevant[0].Server+" "+miss.Relevant[0].Tool, first.Server+" "+first.Tool)
	}
	t.row()
	t.row("SERVER", "QUERIES", "HIT@1", "HIT@5", "MRR")
	row := func(name string, s *score) {
		figure := func(f float64) string { return strconv.FormatFloat(f, 'f', 3, 64) }
		t.row(name, s.Queries, figure(s.Hit1), figure(s.Hit5), figure(s.MRR))
	}
	for _, name := range slices.Sorted(maps.Keys(e.Servers)) {
		row(name, e.Servers[name])
	}
	row("(all)", &e.score)
	return t.flush()
}
