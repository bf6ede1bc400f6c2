package omni

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"omnimcp/omni/internal/content"
	"omnimcp/omni/internal/identity"
)

const (
	firstModernVersion = "2026-07-28"
	// maxLiveRounds bounds the questions that one call of a legacy client can meet.
	maxLiveRounds = 20
	// listWait is how long tools/list waits for the registry, whose servers it names.
	listWait = time.Second
	// maxRequestBytes bounds one message from a client.
	maxRequestBytes = 16 << 20
)

// frontend serves the gateway's tools to MCP clients of either era.
type frontend struct {
	g      *Gateway
	server *mcp.Server
	// anonymous is the caller of a request that has no token.
	anonymous Caller

	mu sync.Mutex
	// listed is the fingerprint of the tools when a client last listed them.
	listed string
}

func (g *Gateway) newFrontend(anonymous Caller) *frontend {
	f := &frontend{g: g, anonymous: anonymous}
	f.server = mcp.NewServer(&mcp.Implementation{Name: "omni", Version: g.opts.Version}, &mcp.ServerOptions{
		Instructions: instructions,
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: true}},
	})
	f.server.AddReceivingMiddleware(f.intercept)
	g.watchers.Store(f, nil)
	return f
}

// Serve speaks MCP to one client until it leaves. When ctx ends, it lets the
// running calls finish first.
func (g *Gateway) Serve(ctx context.Context, caller Caller, in io.ReadCloser, out io.WriteCloser) error {
	caller.session = g.audit.NewHeader("", "").ID
	f := g.newFrontend(caller)
	defer g.watchers.Delete(f)
	session, err := f.server.Connect(context.WithoutCancel(ctx), &mcp.IOTransport{Reader: in, Writer: out, MaxLineLength: maxRequestBytes}, nil)
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- session.Wait() }()
	select {
	case err := <-ended:
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	case <-ctx.Done():
		g.admission.drain(drainTime)
		time.Sleep(50 * time.Millisecond) // the last replies are on their way out
		return nil
	}
}

// intercept answers for the tools itself: they differ by caller, and results
// must keep their bytes.
func (f *frontend) intercept(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (result mcp.Result, err error) {
		defer func() {
			if cause := recover(); cause != nil {
				f.g.log.Error("a request panicked", "method", method, "cause", cause, "stack", string(debug.Stack()))
				result, err = nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "the gateway failed on this request"}
			}
		}()
		if call, ok := req.(*mcp.CallToolRequest); ok && call.Params != nil {
			return f.callTool(ctx, call)
		}
		if strings.HasPrefix(method, "prompts/") || strings.HasPrefix(method, "resources/") {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "resources and prompts are tools of the server omni; discover_tools finds them"}
		}
		result, err = next(ctx, method, req)
		if list, ok := result.(*mcp.ListToolsResult); ok && err == nil {
			list.Tools, list.CacheScope = f.listTools(ctx, f.caller(req)), "private"
		}
		return result, err
	}
}

func (f *frontend) caller(req mcp.Request) Caller {
	caller := f.anonymous
	if extra := req.GetExtra(); extra != nil {
		if known, ok := identity.FromTokenInfo(extra.TokenInfo); ok {
			caller = authenticated(known)
		}
		if extra.Header.Get("Mcp-Session-Id") != "" {
			caller.session = req.GetSession().ID()
		}
	}
	return caller
}

func (f *frontend) listTools(ctx context.Context, caller Caller) []*mcp.Tool {
	brief, cancel := context.WithTimeout(ctx, listWait)
	defer cancel()
	c, _ := f.g.settled(brief) // a change notice follows if it was too soon
	tools := []*mcp.Tool{}
	if !c.cfg.Expose.Only {
		tools = f.g.fourTools(c, c.profileOf(caller))
	}
	for _, e := range f.g.exposed(ctx, caller) {
		tools = append(tools, e.definition())
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.listed == "" {
		f.listed = c.fingerprint()
	}
	return tools
}

// announce tells clients to list again, but only after a change that they could
// see: a new list costs a model its prompt cache.
func (f *frontend) announce() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.listed == "" {
		return
	}
	now := f.g.catalog().fingerprint()
	if now == f.listed {
		return
	}
	f.listed = now
	// Only this makes the SDK tell both eras. intercept never lists the tool.
	f.server.AddTool(&mcp.Tool{Name: "changed", InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
}

func (c *catalog) fingerprint() string {
	var b strings.Builder
	fmt.Fprint(&b, c.cfg.Expose)
	for _, name := range c.callerNames() {
		b.WriteString(c.serverNames(c.profiles[name]))
	}
	for _, s := range c.servers {
		if s.up != nil && len(c.exposedOn(s)) > 0 {
			list, _ := s.up.Known(Caller{}.identity())
			fmt.Fprintf(&b, "%p %p", s, list)
		}
	}
	return b.String()
}

func (f *frontend) callTool(ctx context.Context, req *mcp.CallToolRequest) (mcp.Result, error) {
	caller, params := f.caller(req), req.Params
	version, _ := params.Meta[mcp.MetaKeyProtocolVersion].(string)
	modern := version >= firstModernVersion
	if !f.g.catalog().cfg.Expose.Only {
		if reply := f.g.discoverByName(ctx, caller, params.Name, params.Arguments); reply != nil {
			return newWireResult(reply, modern), nil
		}
	}
	call, err := f.g.callByName(ctx, caller, params.Name, params.Arguments)
	if err != nil {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: err.Error()}
	}
	call.meta, call.capabilities, call.progress = params.Meta, capabilities(req, modern), progressReporter(ctx, req)
	if modern {
		call.state, call.responses = params.RequestState, encodeAnswers(params.InputResponses)
		return newWireResult(f.g.Invoke(ctx, call), true), nil
	}
	for range maxLiveRounds {
		reply := f.g.Invoke(ctx, call)
		if reply.state == "" {
			return newWireResult(reply, false), nil
		}
		call.state, call.responses = reply.state, askLive(ctx, req.Session, reply.questions)
	}
	return newWireResult(fail(codeOutcomeUnknown, "the server kept asking questions, and did not finish.").reply(), false), nil
}

func capabilities(req *mcp.CallToolRequest, modern bool) json.RawMessage {
	if modern {
		return content.JSON(req.Params.Meta[mcp.MetaKeyClientCapabilities])
	}
	caps := req.ClientCapabilities()
	if caps == nil || caps.Elicitation == nil && caps.Sampling == nil && caps.RootsV2 == nil {
		return nil
	}
	return content.JSON(struct {
		Elicitation *mcp.ElicitationCapabilities `json:"elicitation,omitempty"`
		Sampling    *mcp.SamplingCapabilities    `json:"sampling,omitempty"`
		Roots       *mcp.RootCapabilities        `json:"roots,omitempty"`
	}{caps.Elicitation, caps.Sampling, caps.RootsV2})
}

func progressReporter(ctx context.Context, req *mcp.CallToolRequest) func(progress, total float64, message string) {
	token := req.Params.GetProgressToken()
	if token == nil {
		return nil
	}
	return func(progress, total float64, message string) {
		// A client that has left ends the call through ctx.
		_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: progress, Total: total, Message: message})
	}
}

func encodeAnswers(answers mcp.InputResponseMap) map[string]json.RawMessage {
	if len(answers) == 0 {
		return nil
	}
	encoded := make(map[string]json.RawMessage, len(answers))
	for key, answer := range answers {
		encoded[key] = content.JSON(answer)
	}
	return encoded
}

// askLive puts a round's questions to a legacy client. One that it cannot answer
// is left out, and whoever asked decides what that means.
func askLive(ctx context.Context, session *mcp.ServerSession, questions map[string]json.RawMessage) map[string]json.RawMessage {
	var requests mcp.InputRequestMap
	if json.Unmarshal(content.JSON(questions), &requests) != nil {
		return nil
	}
	answers := mcp.InputResponseMap{}
	for key, request := range requests {
		var answer mcp.InputResponse
		err := errors.ErrUnsupported
		switch params := request.(type) {
		case *mcp.ElicitParams:
			if params.Mode == "url" && params.ElicitationID == "" {
				params.ElicitationID = key
			}
			answer, err = session.Elicit(ctx, params)
		case *mcp.CreateMessageWithToolsParams:
			answer, err = session.CreateMessageWithTools(ctx, params)
		case *mcp.ListRootsParams:
			answer, err = session.ListRoots(ctx, params)
		}
		if err == nil {
			answers[key] = answer
		}
	}
	return encodeAnswers(answers)
}

// wireResult is a Reply as the SDK sends it. The SDK adds to its Meta.
type wireResult struct {
	mcp.ResultBase
	reply      *Reply
	resultType string
}

func newWireResult(reply *Reply, modern bool) *wireResult {
	w := &wireResult{ResultBase: mcp.ResultBase{Meta: reply.meta}, reply: reply}
	switch r := reply.result; {
	case reply.state != "":
		w.resultType = "input_required"
	case modern:
		w.resultType = "complete"
	case r.Structured != nil && r.Structured[0] != '{':
		// Legacy clients refuse any other kind of structuredContent.
		if len(r.Blocks) == 0 {
			r.Blocks = []content.Block{{Text: string(r.Structured)}}
		}
		r.Structured = nil
	}
	return w
}

func (w *wireResult) MarshalJSON() ([]byte, error) { return w.reply.encode(w.Meta, w.resultType), nil }
