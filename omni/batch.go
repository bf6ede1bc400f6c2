package omni

import (
	"context"
	"encoding/json"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"omnimcp/omni/internal/content"
)

const (
	batchWorkers  = 8
	maxBatchBytes = 32 << 20
)

type batchCall struct {
	Server    string          `json:"server"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`
	Fields    []string        `json:"fields"`
	JQ        string          `json:"jq"`
}

type batchItem struct {
	Server string          `json:"server"`
	Tool   string          `json:"tool"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  string          `json:"error,omitempty"`

	media   []content.Block
	sources []resultSource
}

// runBatch is the built-in tool batch. Each call takes the whole path by itself.
func (r *run) runBatch(ctx context.Context) (*content.Result, *failure) {
	var args struct{ Calls []batchCall }
	_ = json.Unmarshal(r.args, &args) // the schema has checked them
	items := make([]batchItem, len(args.Calls))
	var size atomic.Int64
	var workers errgroup.Group
	workers.SetLimit(batchWorkers)
	for i, c := range args.Calls {
		workers.Go(func() error {
			items[i] = r.runItem(ctx, c, &size)
			return nil
		})
	}
	_ = workers.Wait() // a failure is an item like any other

	result := content.Text(string(content.JSON(items)))
	for _, item := range items {
		result.Blocks = append(result.Blocks, item.media...)
		r.shaper.sources = append(r.shaper.sources, item.sources...)
	}
	return result, nil
}

func (r *run) runItem(ctx context.Context, c batchCall, size *atomic.Int64) batchItem {
	call := Call{Caller: r.Caller, Server: c.Server, Tool: c.Tool, Arguments: c.Arguments, Fields: c.Fields, JQ: c.JQ, batch: r.event.ID, via: r.via}
	if c.Server == builtinName && c.Tool == toolBatch {
		call.malformed = fail(codeInvalidArguments, "a batch cannot hold a batch. List its calls in this one.")
	}
	reply := r.g.Invoke(ctx, call)
	item := batchItem{Server: c.Server, Tool: c.Tool, sources: reply.sources}
	if text, media := measure(reply.result); size.Add(int64(text+media)) > maxBatchBytes {
		alone := shaper{g: r.g, caller: r.Caller, budget: r.terms.Budget, sources: reply.sources}
		reply, _ = alone.shape(ctx, reply.result) // with no projection there is no failure
	}
	text, media := reply.result.Split()
	switch item.media = media; {
	case reply.IsError():
		item.Error = text
	case reply.values > 1:
		item.Result = json.RawMessage("[" + strings.ReplaceAll(text, "\n", ",") + "]")
	default:
		item.Result = reply.result.Input()
	}
	return item
}

// outlineBatch leaves out the calls' arguments, which their own events hold,
// each redacted by its own policy.
func outlineBatch(args json.RawMessage) json.RawMessage {
	var outline struct {
		Calls []struct {
			Server string `json:"server"`
			Tool   string `json:"tool"`
		} `json:"calls"`
	}
	_ = json.Unmarshal(args, &outline) // whatever can be read
	return content.JSON(outline)
}
