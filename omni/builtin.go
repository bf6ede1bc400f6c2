package omni

import (
	"context"
	"encoding/json"

	"omnimcp/omni/internal/content"
	"omnimcp/omni/internal/policy"
	"omnimcp/upstream"
)

const (
	builtinName = "omni"
	toolBatch   = "batch"
)

// A builtin is a tool of the server "omni". It has one of two kinds of body.
type builtin struct {
	// run does the work here.
	run func(*run, context.Context) (*content.Result, *failure)
	// relay asks the server that the arguments name, under that server's policy.
	relay func(context.Context, *upstream.Server, upstream.Request) (*upstream.Result, error)
}

func newBuiltinServer() *server {
	const (
		projectionSchema = `"fields":{"type":"array","items":{"type":"string"}},"jq":{"type":"string"}`
		serverSchema     = `"server":{"type":"string"}`
		listSchema       = serverSchema + `,"cursor":{"type":"string"}`
	)
	l := &listing{list: &upstream.List{}, byName: map[string]*tool{}, key: builtinName + "\x00", serial: 1}
	add := func(name, description, properties, required string, body builtin) {
		t := &tool{builtin: body, effect: policy.Read, Tool: upstream.Tool{
			Name: name, Description: description,
			InputSchema: json.RawMessage(`{"type":"object","properties":{` + properties + `},"required":[` + required + `],"additionalProperties":false}`),
		}}
		if name == toolBatch {
			t.effect = "" // that of its calls
		}
		l.tools, l.byName[name] = append(l.tools, t), t
	}
	add("read_result", "Read more of a stored result (res_…) by offset, fields or jq, without calling its tool again.",
		`"id":{"type":"string"},"offset":{"type":"integer","minimum":0},"media":{"type":"integer","minimum":1},`+projectionSchema, `"id"`,
		builtin{run: (*run).readResult})
	add(toolBatch, "Run up to 20 tool calls in parallel. Gives [{server, tool, result or error}] in order; jq can join them.",
		`"calls":{"type":"array","minItems":1,"maxItems":20,"items":{"type":"object","properties":{`+serverSchema+`,"tool":{"type":"string"},"arguments":{},`+projectionSchema+
			`},"required":["server","tool"],"additionalProperties":false}},`+projectionSchema, `"calls"`,
		builtin{run: (*run).runBatch})
	add("list_resources", "List the MCP resources and resource templates of a server.", listSchema, `"server"`, builtin{relay: listResources})
	add("read_resource", "Read an MCP resource, or follow a resource_link, by its uri.", serverSchema+`,"uri":{"type":"string"}`, `"server","uri"`, builtin{relay: readResource})
	add("list_prompts", "List the MCP prompts of a server.", listSchema, `"server"`, builtin{relay: listPrompts})
	add("get_prompt", "Get an MCP prompt, filled in with its arguments.",
		serverSchema+`,"name":{"type":"string"},"arguments":{"type":"object","additionalProperties":{"type":"string"}}`, `"server","name"`, builtin{relay: getPrompt})
	return &server{
		name: builtinName, names: []string{builtinName}, trusted: true, listings: map[string]*listing{"": l},
		description: "Built in: stored results, batches, MCP resources and prompts",
	}
}
