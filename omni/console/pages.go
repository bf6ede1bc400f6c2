package console

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"omnimcp/omni"
	"omnimcp/omni/audit"
)

const (
	serversPerPage = 100
	auditRows      = 200
)

type serverRow struct {
	omni.ServerInfo
	Measured *audit.Group
}

func (c console) servers(r request) (any, error) {
	infos, err := c.Servers(r.ctx)
	if err != nil {
		return nil, err
	}
	stats, err := c.Audit().Stats(r.ctx, audit.Filter{Since: time.Now().Add(-24 * time.Hour)}, []string{"server"})
	if err != nil {
		return nil, err
	}
	measured := map[string]*audit.Group{}
	for _, g := range stats.Groups {
		measured[g.Key["server"]] = g
	}
	var rows []serverRow
	tools := 0
	for _, info := range infos {
		if strings.Contains(strings.ToLower(info.Name+" "+info.Description+" "+info.State), strings.ToLower(r.Form.Get("q"))) {
			rows, tools = append(rows, serverRow{info, measured[info.Name]}), tools+len(info.Tools)
		}
	}
	from, _ := strconv.Atoi(r.Form.Get("from")) // the first page has none
	from = min(max(from, 0), len(rows))
	to := min(from+serversPerPage, len(rows))
	return map[string]any{"Rows": rows[from:to], "Total": len(rows), "Tools": tools, "From": from, "Previous": from - serversPerPage, "Next": to}, nil
}

func (c console) server(r request) (any, error) {
	info, err := c.Server(r.ctx, r.Form.Get("name"), false)
	if err != nil {
		return nil, err
	}
	return info, nil
}

// caller falls back on the first in the config, as the form shows it.
func (c console) caller(r request) (omni.Caller, error) {
	r.Form.Set("caller", cmp.Or(r.Form.Get("caller"), c.Callers()[0]))
	return c.Caller(r.Form.Get("caller"))
}

func (c console) search(r request) (any, error) {
	var page struct {
		Tools   []struct{ Server, Tool, Signature, Description, Effect, Explanation string }
		Note    string
		Callers []string
	}
	page.Callers = c.Callers()
	caller, err := c.caller(r)
	if err != nil || r.Form.Get("q") == "" {
		return page, err
	}
	reply := c.DiscoverTools(r.ctx, caller, omni.Query{Text: r.Form.Get("q"), Limit: 20, Explain: true})
	if reply.IsError() {
		return page, errors.New(reply.Text())
	}
	err = json.Unmarshal([]byte(reply.Text()), &page)
	return page, err
}

type playground struct {
	Callers                   []string
	Heading, Output, ResultID string
	Failed                    bool
}

func (c console) playground(r request) (any, error) {
	page := &playground{Callers: c.Callers(), ResultID: r.PostForm.Get("result")}
	caller, err := c.caller(r)
	if err != nil {
		return page, err
	}
	call := omni.Call{
		Caller: caller, Server: r.Form.Get("server"), Tool: r.Form.Get("tool"), Arguments: []byte(r.Form.Get("arguments")),
		Fields: strings.Fields(strings.ReplaceAll(r.Form.Get("fields"), ",", " ")), JQ: r.Form.Get("jq"),
	}
	var reply *omni.Reply
	switch action := r.PostForm.Get("action"); {
	case call.Server == "" || call.Tool == "":
		return page, nil
	case action == "call":
		page.Heading, reply = "Reply", c.Try(r.ctx, r.admin, call)
		page.ResultID = reply.ResultID()
	case action == "preview":
		call.Server, call.Tool = "omni", "read_result"
		call.Arguments, _ = json.Marshal(map[string]string{"id": page.ResultID}) // it is text
		page.Heading, reply = "Projection of the last result", c.Invoke(r.ctx, call)
	case action == "check":
		verdict, err := json.MarshalIndent(c.Check(r.ctx, call, nil), "", "  ")
		page.Heading, page.Output = "Policy", string(verdict)
		return page, err
	default:
		page.Heading, reply = "Schema", c.ToolSchema(r.ctx, caller, call.Server, call.Tool)
	}
	page.Heading += fmt.Sprintf(", %d bytes", len(reply.Text()))
	page.Output, page.Failed = reply.Text(), reply.IsError()
	if indented := new(bytes.Buffer); json.Indent(indented, []byte(page.Output), "", "  ") == nil {
		page.Output = indented.String()
	}
	return page, nil
}

func filterOf(r request) audit.Filter {
	get := r.URL.Query().Get
	return audit.Filter{Caller: get("caller"), Server: get("server"), Tool: get("tool"), Decision: get("decision"), Outcome: get("outcome")}
}

func (c console) audit(r request) (any, error) {
	filter := filterOf(r)
	_, _, filter.Since = spanOf(r)
	filter.Until = time.Now()
	var latest []*audit.Record
	total := 0
	for record, err := range c.Audit().Calls(r.ctx, filter) {
		if err != nil {
			return nil, err
		}
		latest, total = append(latest[max(0, len(latest)-auditRows+1):], record), total+1
	}
	slices.Reverse(latest)
	live := r.URL.Query()
	live.Set("after", filter.Until.Format(time.RFC3339Nano))
	return map[string]any{"Rows": latest, "Total": total, "Live": "/audit/live?" + live.Encode()}, filter.Check()
}

// live streams each new call as a row of the audit's table.
func (c console) live(w http.ResponseWriter, r request) {
	filter := filterOf(r)
	if filter.Since.UnmarshalText([]byte(cmp.Or(r.Header.Get("Last-Event-ID"), r.URL.Query().Get("after")))) != nil {
		filter.Since = time.Now()
	}
	filter.Since = filter.Since.Add(time.Nanosecond)
	w.Header().Set("Content-Type", "text/event-stream")
	flush := http.NewResponseController(w).Flush
	if flush() != nil {
		return
	}
	for record, err := range c.Audit().Follow(r.ctx, filter) {
		var row strings.Builder
		if err != nil || templates().ExecuteTemplate(&row, "call", record) != nil {
			return
		}
		data, _ := json.Marshal(row.String()) // one line, whatever the row holds
		fmt.Fprintf(w, "id: %s\ndata: %s\n\n", record.Time.Format(time.RFC3339Nano), data)
		if flush() != nil {
			return
		}
	}
}

func (c console) pending(r request) (any, error) {
	notes, failure := c.decide(r)
	approvals, err := c.Approvals(r.ctx)
	reviews, unread := c.Reviews(r.ctx, "", false)
	return map[string]any{"Approvals": approvals, "Reviews": reviews, "Notes": notes}, cmp.Or(failure, err, unread)
}

func (c console) decide(r request) (notes []string, err error) {
	id := r.PostForm.Get("id")
	switch action := r.PostForm.Get("action"); action {
	case "approve", "deny":
		return nil, c.Decide(r.ctx, r.admin, id, action == "approve")
	case "reject":
		return nil, c.ProposeEdit(r.ctx, r.admin, r.PostForm.Get("server"), nil)
	case "accept":
		reviews, err := c.Reviews(r.ctx, r.PostForm.Get("server"), false)
		if i := slices.IndexFunc(reviews, func(review *omni.Review) bool { return review.ID == id }); i >= 0 {
			return reviews[i].Approve(r.ctx, r.admin)
		}
		return nil, cmp.Or(err, errors.New("that change is no longer the one that waits; look at it again"))
	}
	return nil, nil
}
