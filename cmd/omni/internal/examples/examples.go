// Package examples holds the two MCP servers of omni demo. Their data is made up.
package examples

import (
	"context"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Run serves "trips" or "tracker" on stdio.
func Run(ctx context.Context, name string) error {
	server := mcp.NewServer(&mcp.Implementation{Name: name, Version: "1.0.0"}, nil)
	switch name {
	case "trips":
		addTrips(server)
	case "tracker":
		addTracker(server)
	default:
		return fmt.Errorf("there is no example %q; there are trips and tracker", name)
	}
	return server.Run(ctx, &mcp.StdioTransport{})
}

type object = map[string]any

func add[In any](server *mcp.Server, name, description string, readOnly bool, run func(In) object) {
	tool := &mcp.Tool{Name: name, Description: description, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: readOnly}}
	mcp.AddTool(server, tool, func(_ context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
		return nil, run(in), nil
	})
}

func addTrips(server *mcp.Server) {
	type byID struct {
		ID string `json:"id"`
	}
	type search struct {
		Rider  string `json:"rider,omitempty"`
		Region string `json:"region"`
		Limit  int    `json:"limit"`
	}
	add(server, "get_rider", "Get a rider's profile.", true, func(in byID) object {
		return object{"id": in.ID, "rating": 4.9, "email": "rider@example.com", "phone": "+1 202 555 0100"}
	})
	add(server, "search_trips", "Search recent trips.", true, func(in search) object {
		trips := make([]object, min(max(in.Limit, 0), 100))
		for i := range trips {
			trips[i] = object{"id": fmt.Sprint("t-", i+1), "region": in.Region, "km": 3 + 2*i, "rider": object{"id": in.Rider, "email": "rider@example.com"}}
		}
		return object{"trips": trips}
	})
	add(server, "cancel_trip", "Cancel a trip.", false, func(in byID) object { return object{"cancelled": in.ID} })
}

func addTracker(server *mcp.Server) {
	type filter struct {
		State string `json:"state,omitempty" jsonschema:"open or closed"`
	}
	type byNumber struct {
		Number int `json:"number"`
	}
	parts, faults := []string{"Login", "Search", "Export", "Billing", "Upload"}, []string{"is slow", "times out", "loses its state"}
	issue := func(n int) object {
		return object{
			"number": n, "title": parts[n%len(parts)] + " " + faults[n%len(faults)], "state": []string{"closed", "open", "open"}[n%3],
			"comments": n * 7 % 23, "body": strings.Repeat("Steps to reproduce, logs and discussion. ", 10),
		}
	}
	add(server, "list_issues", "List the issues in the tracker.", true, func(in filter) object {
		issues := []object{}
		for n := 1; n <= 200; n++ {
			if found := issue(n); in.State == "" || found["state"] == in.State {
				issues = append(issues, found)
			}
		}
		return object{"issues": issues}
	})
	add(server, "get_issue", "Get one issue.", true, func(in byNumber) object { return issue(max(in.Number, 1)) })
	add(server, "close_issue", "Close an issue.", false, func(in byNumber) object { return object{"closed": in.Number} })
}
