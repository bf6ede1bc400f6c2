//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

const (
	legacyVersion = "2025-11-25"
	modernVersion = "2026-07-28"
	identity      = `{"name":"bench","version":"1"}`
	modernMeta    = `"_meta":{"io.modelcontextprotocol/protocolVersion":"` + modernVersion + `","io.modelcontextprotocol/clientCapabilities":{},"io.modelcontextprotocol/clientInfo":` + identity + `}`
)

var web = &http.Client{Timeout: 2 * time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 2048, DisableCompression: true}}

// An endpoint is where, as whom and in which era a client connects.
type endpoint struct {
	url, token string
	modern     bool
}

// A client makes one request at a time. It does not use the SDK or decode
// replies, because it shares the cores with what it measures.
type client struct {
	endpoint
	session string
	id      int
	reply   bytes.Buffer
}

// A request is the params of tools/call.
type request struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

func (e endpoint) connect(ctx context.Context) (*client, error) {
	c := &client{endpoint: e}
	if e.modern {
		_, err := c.ask(ctx, "server/discover", "", "")
		return c, err
	}
	if _, err := c.ask(ctx, "initialize", "", `"protocolVersion":"`+legacyVersion+`","capabilities":{},"clientInfo":`+identity); err != nil {
		return nil, err
	}
	return c, c.post(ctx, "notifications/initialized", "", []byte(`{"jsonrpc":"2.0","method":"notifications/initialized"}`))
}

// call returns the reply's bytes, which last until the next request.
func (c *client) call(ctx context.Context, r request) ([]byte, error) {
	return c.ask(ctx, "tools/call", r.Name, fmt.Sprintf(`"name":%q,"arguments":%s`, r.Name, r.Arguments))
}

// expect is call for a reply that must hold want, so that a fast refusal never counts as a fast call.
func (c *client) expect(ctx context.Context, r request, want string) error {
	reply, err := c.call(ctx, r)
	if err == nil && (!bytes.Contains(reply, []byte(want)) || bytes.Contains(reply, []byte(`"isError":true`))) {
		return fmt.Errorf("%s did not return %q: %.400s", r.Name, want, reply)
	}
	return err
}

func (c *client) ask(ctx context.Context, method, name, params string) ([]byte, error) {
	if c.modern && params != "" {
		params += ","
	}
	if c.modern {
		params += modernMeta
	}
	c.id++
	err := c.post(ctx, method, name, fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s}}`, c.id, method, params))
	return c.reply.Bytes(), err
}

func (c *client) post(ctx context.Context, method, name string, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	set := func(header, value string, applies bool) {
		if applies {
			req.Header.Set(header, value)
		}
	}
	set("Authorization", "Bearer "+c.token, c.token != "")
	set("Mcp-Session-Id", c.session, c.session != "")
	set("Mcp-Protocol-Version", legacyVersion, method != "initialize")
	set("Mcp-Protocol-Version", modernVersion, c.modern)
	set("Mcp-Method", method, c.modern)
	set("Mcp-Name", name, c.modern && name != "")
	resp, err := web.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if method == "initialize" {
		c.session = resp.Header.Get("Mcp-Session-Id")
	}
	c.reply.Reset()
	if _, err = c.reply.ReadFrom(resp.Body); err == nil && resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s: %s: %.400s", method, resp.Status, c.reply.Bytes())
	}
	return err
}

// decodeResult reads the result of a reply, which is JSON or an event stream that ends with it.
func decodeResult(reply []byte, result any) error {
	if at := bytes.LastIndex(reply, []byte("\ndata: ")); at >= 0 {
		reply = reply[at+len("\ndata: "):]
	}
	return json.Unmarshal(reply, &struct{ Result any }{result})
}
