package omni

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"omnimcp/omni/config"
	"omnimcp/omni/internal/content"
	"omnimcp/omni/internal/policy"
)

const (
	defaultApprovalTTL = 15 * time.Minute
	maxApprovalTTL     = 7 * 24 * time.Hour
	// A person is asked directly only about arguments that they can read whole.
	maxAskedBytes = 8 << 10
	// These keep one caller from pushing another's approvals out of their bucket.
	maxQueuedBytes  = 128 << 10
	maxQueuedPerTTL = 100
	approvalKey     = "approval"
)

// The states of an approval.
const (
	approvalPending  = "pending"
	approvalGranted  = "approved"
	approvalRejected = "denied"
	approvalUsed     = "used"
)

// An Approval is a call that waits for a person. This is its stored form too.
type Approval struct {
	Version int    `json:"v"`
	ID      string `json:"id"`
	// Status is "pending", "approved" or "denied".
	Status  string `json:"status"`
	Caller  string `json:"caller"`
	Subject string `json:"subject,omitempty"`
	// Via is the admin who made the call in the caller's name, if one did.
	Via    string `json:"via,omitempty"`
	Server string `json:"server"`
	Tool   string `json:"tool"`
	// Arguments are those that would be sent, redacted as in the audit.
	Arguments json.RawMessage `json:"arguments"`
	Asked     time.Time       `json:"asked"`
	Expires   time.Time       `json:"expires"`
	DecidedBy string          `json:"decided_by,omitempty"`
}

func (a *Approval) live() bool { return a.Status != approvalUsed && time.Now().Before(a.Expires) }

func (c *catalog) approvalTTL() time.Duration {
	return min(cmp.Or(c.cfg.Approvals.TTL, defaultApprovalTTL), maxApprovalTTL)
}

// approve returns nothing for a call that may go on. A question comes with the
// failure that the audit records for this round.
func (r *run) approve(ctx context.Context) (*Reply, *failure) {
	if r.terms.Approval == "" || r.round.ApprovedBy != "" {
		return nil, nil
	}
	var answer struct{ Action string }
	if r.round.Approving && !r.catalog.cfg.Approvals.QueueOnly && json.Unmarshal(r.responses[approvalKey], &answer) == nil {
		if answer.Action != "accept" {
			return nil, fail(codeDenied, "the person did not approve this call. The tool did not run; do not repeat it unless they ask.")
		}
		r.event.ApprovedBy, r.responses = r.Caller.String(), nil
		return nil, nil
	}
	reply, f, err := r.awaitApproval(ctx)
	if err != nil {
		return nil, failStorage(ctx, "the approval cannot be stored", err)
	}
	return reply, f
}

func (r *run) awaitApproval(ctx context.Context) (*Reply, *failure, error) {
	digest, err := r.g.sealer.digest(ctx, r.fingerprint())
	if err != nil {
		return nil, nil, err
	}
	id := "apr_" + hex.EncodeToString(digest[:10])
	for {
		a, revision, err := r.g.approval(ctx, id)
		switch {
		case err != nil:
			return nil, nil, err
		case a.live() && a.Status == approvalRejected:
			return nil, fail(codeDenied, "%s did not approve this call. The tool did not run.", a.DecidedBy), nil
		case a.live() && a.Status == approvalGranted:
			a.Status = approvalUsed
		case !r.round.Approving && !r.catalog.cfg.Approvals.QueueOnly && canElicit(r.capabilities) && len(r.args) <= maxAskedBytes:
			reply, err := r.ask(ctx, map[string]json.RawMessage{approvalKey: r.approvalQuestion()}, round{Approving: true})
			return reply, fail(codeApprovalRequired, "the person was asked."), err
		case !a.live():
			if f := r.mayQueue(); f != nil {
				return nil, f, nil
			}
			a = &Approval{
				Version: 1, ID: id, Status: approvalPending, Caller: r.Caller.String(), Subject: r.Caller.subject, Via: r.via, Server: r.access.server.name, Tool: r.tool.Name,
				Arguments: r.redactor.Record(r.args), Asked: time.Now().UTC(), Expires: time.Now().Add(r.catalog.approvalTTL()).UTC(),
			}
		}
		if err := r.g.approvals.Swap(ctx, id, content.JSON(a), revision); errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return nil, nil, err
		}
		if a.Status == approvalUsed {
			r.event.ApprovedBy = a.DecidedBy
			return nil, nil, nil
		}
		if r.state == "" { // it is counted when it comes back to run
			r.g.limiter.Refund(r.terms.Rates, r.Caller.principal(), r.access.server.name, r.tool.Name)
		}
		return nil, fail(codeApprovalRequired, "a person must approve this call, with `omni approvals approve %s` or in the console. "+
			"The tool did not run. Tell the user; once it is approved, repeat the call with the same arguments.", id), nil
	}
}

func (r *run) mayQueue() *failure {
	if len(r.args) > maxQueuedBytes {
		return fail(codeTooLarge, "this tool needs a person's approval, and its arguments are over the %d KiB that can wait for one. The tool did not run; send less at a time.", maxQueuedBytes>>10)
	}
	queueing := policy.Rate{Rate: config.Rate{Calls: maxQueuedPerTTL, Per: r.catalog.approvalTTL()}, Source: approvalKey}
	if _, wait := r.g.limiter.Take([]policy.Rate{queueing}, r.Caller.principal(), "", ""); wait > 0 {
		return fail(codeRateLimited, "you have asked for %d approvals lately, which is the limit. The tool did not run; retry in %s.", maxQueuedPerTTL, wait.Truncate(time.Second)+time.Second)
	}
	return nil
}

func canElicit(capabilities json.RawMessage) bool {
	var offered struct {
		Elicitation *struct{ Form, URL json.RawMessage }
	}
	return json.Unmarshal(capabilities, &offered) == nil && offered.Elicitation != nil && (offered.Elicitation.Form != nil || offered.Elicitation.URL == nil)
}

// approvalQuestion shows the arguments as the caller gave them: pinned values
// are hidden from it everywhere.
func (r *run) approvalQuestion() json.RawMessage {
	message := fmt.Sprintf("[omni] Allow one call of %s on %s, with these arguments?\n%s", r.tool.Name, r.access.server.name, r.view.pins.Strip(r.args))
	return content.JSON(question{methodElicit, map[string]json.RawMessage{
		"mode": content.JSON("form"), "message": content.JSON(message), "requestedSchema": json.RawMessage(`{"type":"object","properties":{}}`),
	}})
}

// approval returns one that is not live for an unknown id.
func (g *Gateway) approval(ctx context.Context, id string) (*Approval, uint64, error) {
	a := new(Approval)
	data, revision, err := g.approvals.Get(ctx, id)
	if errors.Is(err, fs.ErrNotExist) {
		return a, 0, nil
	} else if err == nil {
		err = json.Unmarshal(data, a)
	}
	return a, revision, err
}

// Approvals lists the calls that wait, or were decided and have not run, oldest first.
func (g *Gateway) Approvals(ctx context.Context) ([]*Approval, error) {
	ids, err := g.approvals.Keys(ctx)
	list := []*Approval{}
	for _, id := range ids {
		a, _, err := g.approval(ctx, id)
		if err != nil {
			return nil, err
		}
		if a.live() {
			list = append(list, a)
		}
	}
	slices.SortFunc(list, func(a, b *Approval) int { return a.Asked.Compare(b.Asked) })
	return list, err
}

// Decide approves one run of a waiting call, or denies it.
func (g *Gateway) Decide(ctx context.Context, by Admin, id string, approve bool) error {
	a, revision, err := g.approval(ctx, id)
	switch {
	case err != nil:
		return err
	case !a.live():
		return fmt.Errorf("no call waits as %q: it has expired or has run; omni approvals lists those that wait", id)
	case approve && by.caller != nil && (by.caller.isSamePerson(a.Caller, a.Subject) || by.Name == a.Via):
		return errors.New("this call is your own; someone else must approve it")
	}
	a.Status, a.DecidedBy, a.Expires = approvalRejected, by.Name, time.Now().Add(g.catalog().approvalTTL()).UTC()
	if approve {
		a.Status = approvalGranted
	}
	if err := g.approvals.Swap(ctx, id, content.JSON(a), revision); errors.Is(err, fs.ErrExist) {
		return errors.New("the call changed meanwhile; look again")
	} else if err != nil {
		return err
	}
	return g.recordChange(ctx, by.Name, "approval", id, fmt.Sprintf("%s %s on %s for %s", a.Status, a.Tool, a.Server, a.Caller))
}

// isSamePerson goes by the subject where there is one: people share profiles.
func (c Caller) isSamePerson(name, subject string) bool {
	if c.subject != "" && subject != "" {
		return c.subject == subject
	}
	return c.String() == name
}
