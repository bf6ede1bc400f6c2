package omni

import (
	"context"
	"encoding/json"

	"omnimcp/omni/internal/content"
	"omnimcp/upstream"
)

// relay sends a built-in tool's arguments as another MCP request, and returns
// the members of its result.
func relay(ctx context.Context, up *upstream.Server, req upstream.Request, method string) (*upstream.Result, map[string]json.RawMessage, error) {
	var args struct {
		Name, URI, Cursor string
		Arguments         json.RawMessage
	}
	_ = json.Unmarshal(req.Arguments, &args) // the schema has checked them
	req.Method, req.Name, req.URI, req.Cursor, req.Arguments = method, args.Name, args.URI, args.Cursor, args.Arguments
	answer, err := up.Call(ctx, req)
	if err != nil || answer.NeedsInput() {
		return answer, nil, err
	}
	var members map[string]json.RawMessage
	err = json.Unmarshal(answer.Structured, &members)
	answer.Structured = nil
	return answer, members, err
}

// asText gives an answer one block, which holds the members that have a value.
func asText(answer *upstream.Result, members map[string]json.RawMessage) *upstream.Result {
	for name, value := range members {
		if value == nil {
			delete(members, name)
		}
	}
	answer.Content = []json.RawMessage{content.Block{Text: string(content.JSON(members))}.AppendJSON(nil)}
	return answer
}

func listResources(ctx context.Context, up *upstream.Server, req upstream.Request) (*upstream.Result, error) {
	answer, page, err := relay(ctx, up, req, "resources/list")
	if page == nil {
		return answer, err
	}
	members := map[string]json.RawMessage{"resources": page["resources"], "next_cursor": page["nextCursor"]}
	if page["nextCursor"] == nil {
		req.Arguments = nil
		_, templates, _ := relay(ctx, up, req, "resources/templates/list") // many servers have no such method
		members["templates"] = templates["resourceTemplates"]
	}
	return asText(answer, members), nil
}

func readResource(ctx context.Context, up *upstream.Server, req upstream.Request) (*upstream.Result, error) {
	answer, members, err := relay(ctx, up, req, "resources/read")
	if members == nil {
		return answer, err
	}
	var contents []json.RawMessage
	err = json.Unmarshal(members["contents"], &contents)
	for _, item := range contents {
		answer.Content = append(answer.Content, append(append([]byte(`{"type":"resource","resource":`), item...), '}'))
	}
	return answer, err
}

func listPrompts(ctx context.Context, up *upstream.Server, req upstream.Request) (*upstream.Result, error) {
	answer, page, err := relay(ctx, up, req, "prompts/list")
	if page == nil {
		return answer, err
	}
	return asText(answer, map[string]json.RawMessage{"prompts": page["prompts"], "next_cursor": page["nextCursor"]}), nil
}

func getPrompt(ctx context.Context, up *upstream.Server, req upstream.Request) (*upstream.Result, error) {
	answer, prompt, err := relay(ctx, up, req, "prompts/get")
	if prompt == nil {
		return answer, err
	}
	return asText(answer, map[string]json.RawMessage{"description": prompt["description"], "messages": prompt["messages"]}), nil
}
