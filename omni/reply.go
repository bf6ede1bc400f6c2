package omni

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"omnimcp/omni/audit"
	"omnimcp/omni/internal/content"
)

// The codes with which a failure's text starts.
const (
	codeNotFound         = "not_found"
	codeDenied           = "denied"
	codeInvalidArguments = "invalid_arguments"
	codeRateLimited      = "rate_limited"
	codeApprovalRequired = "approval_required"
	codeUnavailable      = "unavailable"
	codeTimeout          = "timeout"
	codeOutcomeUnknown   = "outcome_unknown"
	codeProjectionFailed = "projection_failed"
	codeTooLarge         = "too_large"
)

// Our keys in a reply's _meta.
const (
	metaCode       = "dev.omnimcp/code"
	metaResultID   = "dev.omnimcp/resultId"
	metaAuditID    = "dev.omnimcp/auditId"
	metaNextOffset = "dev.omnimcp/nextOffset"
	metaUnmatched  = "dev.omnimcp/unmatchedFields"
	metaServerInfo = "io.modelcontextprotocol/serverInfo"
)

// A failure is an error that a model can act on.
type failure struct {
	code, text string
	// outcome is what the audit says of a call that ends with it.
	outcome string
}

func fail(code, format string, args ...any) *failure {
	return &failure{code, fmt.Sprintf(format, args...), audit.NotRun}
}

func (f *failure) after(outcome string) *failure {
	f.outcome = outcome
	return f
}

func (f *failure) Error() string { return f.code + ": " + f.text }

func (f *failure) reply() *Reply {
	r := newReply(content.Text(f.Error()))
	r.result.IsError, r.meta[metaCode] = true, f.code
	return r
}

// A Reply is the answer to a call of any tool.
type Reply struct {
	result *content.Result
	// meta holds our own keys, which win over the server's.
	meta map[string]any
	// questions and state are set when the call needs another round.
	questions map[string]json.RawMessage
	state     string
	// values counts what a projection printed, and sources say where the result is from.
	values  int
	sources []resultSource
}

func newReply(result *content.Result) *Reply { return &Reply{result: result, meta: map[string]any{}} }

func jsonReply(v any) *Reply { return newReply(content.Text(string(content.JSON(v)))) }

// IsError reports whether the gateway or the tool failed.
func (r *Reply) IsError() bool { return r.result.IsError }

// ResultID names the stored result, for read_result. It is empty if none was stored.
func (r *Reply) ResultID() string {
	id, _ := r.meta[metaResultID].(string)
	return id
}

// Text returns the reply for a person: its text blocks, and a line for each other one.
func (r *Reply) Text() string {
	var lines []string
	for _, block := range r.result.Blocks {
		text, isMedia := block.Split()
		if isMedia {
			var media struct{ Type, MimeType string }
			_ = json.Unmarshal(block.Raw, &media) // it only labels the line
			text = fmt.Sprintf("[%s, %d bytes encoded]", strings.TrimSpace(media.Type+" "+media.MimeType), len(block.Raw))
		}
		lines = append(lines, text)
	}
	if lines == nil {
		return string(r.result.Structured)
	}
	return strings.Join(lines, "\n")
}

// MarshalJSON returns the reply as an MCP tool result.
func (r *Reply) MarshalJSON() ([]byte, error) { return r.encode(r.meta, ""), nil }

// encode writes the result by hand, so that no large value is parsed again.
func (r *Reply) encode(meta map[string]any, resultType string) []byte {
	out := append(make([]byte, 0, r.roughSize()), '{')
	if resultType != "" {
		out = append(append(append(out, `"resultType":"`...), resultType...), `",`...)
	}
	if r.state != "" {
		out = append(append(out, `"inputRequests":`...), content.JSON(r.questions)...)
		out = append(append(out, `,"requestState":`...), content.JSON(r.state)...)
	} else {
		out = r.appendResult(out)
	}
	if merged := mergeMeta(r.result.Meta, meta); len(merged) > 0 {
		out = append(append(out, `,"_meta":`...), content.JSON(merged)...)
	}
	return append(out, '}')
}

func (r *Reply) appendResult(out []byte) []byte {
	out = append(out, `"content":[`...)
	for i, block := range r.result.Blocks {
		if i > 0 {
			out = append(out, ',')
		}
		out = block.AppendJSON(out)
	}
	out = append(out, ']')
	if r.result.Structured != nil {
		out = append(append(out, `,"structuredContent":`...), r.result.Structured...)
	}
	if r.result.IsError {
		out = append(out, `,"isError":true`...)
	}
	return out
}

func (r *Reply) roughSize() int {
	size := len(r.result.Structured) + len(r.result.Meta) + envelopeBytes
	for _, block := range r.result.Blocks {
		size += len(block.Raw) + len(block.Text) + len(block.Text)/4 + 32
	}
	return size
}

// mergeMeta keeps a server's _meta, except where it would speak for us.
func mergeMeta(theirs json.RawMessage, ours map[string]any) map[string]any {
	var members map[string]json.RawMessage
	if theirs == nil || json.Unmarshal(theirs, &members) != nil {
		return ours
	}
	merged := make(map[string]any, len(members)+len(ours))
	for key, value := range members {
		if key != metaServerInfo && !strings.HasPrefix(key, "dev.omnimcp/") {
			merged[key] = value
		}
	}
	maps.Copy(merged, ours)
	return merged
}
