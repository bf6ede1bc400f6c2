package omni

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"omnimcp/omni/audit"
	"omnimcp/omni/internal/content"
	"omnimcp/omni/internal/schema"
	"omnimcp/upstream"
)

const methodElicit = "elicitation/create"

// A round is what a call that asked a question needs in order to go on. It
// travels sealed, as the caller's requestState.
type round struct {
	// First is the audit id of the call's first round.
	First string `json:"first"`
	// Approving is set while the question is ours. Otherwise it is the server's,
	// with Upstream as its state.
	Approving  bool   `json:"approving,omitempty"`
	Upstream   string `json:"upstream,omitempty"`
	ApprovedBy string `json:"approved_by,omitempty"`
}

type question struct {
	Method string                     `json:"method"`
	Params map[string]json.RawMessage `json:"params"`
}

// fingerprint is the same only for the same caller, server, tool and arguments.
func (r *run) fingerprint() []byte {
	args, _ := schema.Decode(r.args) // validate has decoded them before
	return content.JSON([]any{r.Caller.principal(), r.access.server.name, r.access.server.spec.Digest(), r.tool.Name, args})
}

func (r *run) resumeRound(ctx context.Context) *failure {
	if r.state == "" {
		r.responses = nil
		return nil
	}
	switch err := r.g.sealer.openOnce(ctx, r.state, r.fingerprint(), &r.round); {
	case errors.Is(err, errBadSeal):
		return fail(codeInvalidArguments, "requestState has expired, was used already, or belongs to another call. Start the call again without it.")
	case err != nil:
		return failStorage(ctx, "requestState cannot be checked", err)
	}
	r.event.ParentID, r.event.ApprovedBy = r.round.First, r.round.ApprovedBy
	return nil
}

// ask makes a reply that ends this round with questions for the caller.
func (r *run) ask(ctx context.Context, questions map[string]json.RawMessage, next round) (*Reply, error) {
	next.First, next.ApprovedBy = cmp.Or(r.round.First, r.event.ID), r.event.ApprovedBy
	reply := newReply(&content.Result{})
	var err error
	reply.questions = questions
	reply.state, err = r.g.sealer.seal(ctx, next, r.fingerprint(), roundLifetime)
	return reply, err
}

// relayQuestions passes a server's questions on, redacted, and says who asks.
func (r *run) relayQuestions(ctx context.Context, answer *upstream.Result) (*Reply, *failure) {
	questions := make(map[string]json.RawMessage, len(answer.Questions))
	for key, raw := range answer.Questions {
		q := question{Params: map[string]json.RawMessage{}}
		_ = json.Unmarshal(raw, &q) // roots/list may have no params
		if q.Params == nil {
			q.Params = map[string]json.RawMessage{}
		}
		var message string
		if _ = json.Unmarshal(q.Params["message"], &message); q.Method == methodElicit {
			q.Params["message"] = content.JSON("[" + r.access.server.name + "] " + r.redactor.Text(message))
		}
		for _, name := range []string{"messages", "systemPrompt"} {
			if q.Params[name] != nil {
				q.Params[name] = r.redactor.JSON(q.Params[name])
			}
		}
		questions[key] = content.JSON(q)
	}
	reply, err := r.ask(ctx, questions, round{Upstream: answer.State})
	if err != nil {
		return nil, fail(codeOutcomeUnknown, "the server's question cannot be passed on (%v). The tool began, and did not finish.", err).after(audit.Error)
	}
	return reply, nil
}
