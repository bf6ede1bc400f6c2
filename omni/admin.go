package omni

import (
	"context"
	"errors"
	"time"
)

// passPurpose keeps a pass from being taken for any other sealed state.
var passPurpose = []byte("admin pass")

var errNotAdmin = errors.New("that is not the token of a caller with admin: true")

// An Admin is someone who decides on approvals and reviews: whoever can open
// the gateway's state, or a caller who has signed in.
type Admin struct {
	// Name goes into the audit.
	Name string
	// caller is set for someone who signed in with a token.
	caller *Caller
}

// A pass is an Admin, sealed.
type pass struct {
	Name    string `json:"n"`
	Caller  string `json:"c,omitempty"`
	Subject string `json:"s,omitempty"`
}

// SignIn returns the admin whose bearer token this is.
func (g *Gateway) SignIn(ctx context.Context, token string) (Admin, error) {
	known, ok := g.catalog().auth.Check(ctx, token)
	if !ok {
		return Admin{}, errNotAdmin
	}
	return g.adminFor(Caller{Name: known.Name, subject: known.Subject})
}

func (g *Gateway) adminFor(caller Caller) (Admin, error) {
	if p := g.catalog().profileOf(caller); p == nil || !p.Admin {
		return Admin{}, errNotAdmin
	}
	return Admin{Name: caller.String(), caller: &caller}, nil
}

// IssuePass returns a secret that stands for an admin, on every gateway of the deployment.
func (g *Gateway) IssuePass(ctx context.Context, admin Admin, lifetime time.Duration) (string, error) {
	p := pass{Name: admin.Name}
	if admin.caller != nil {
		p.Caller, p.Subject = admin.caller.Name, admin.caller.subject
	}
	return g.sealer.seal(ctx, p, passPurpose, lifetime)
}

// CheckPass returns the admin of a pass, if they still are one.
func (g *Gateway) CheckPass(ctx context.Context, secret string) (Admin, error) {
	var p pass
	if _, err := g.sealer.open(ctx, secret, passPurpose, &p); err != nil {
		return Admin{}, err
	}
	if p.Caller == "" {
		return Admin{Name: p.Name}, nil
	}
	return g.adminFor(Caller{Name: p.Caller, subject: p.Subject})
}

// Try is [Gateway.Invoke] for an admin who acts in a caller's name. The audit
// says so, and the result is stored, so that projections can be tried on it.
func (g *Gateway) Try(ctx context.Context, by Admin, call Call) *Reply {
	if err := g.recordChange(ctx, by.Name, "try", call.Server, call.Tool+" as "+call.Caller.String()); err != nil {
		return failStorage(ctx, "the call cannot be recorded in the audit", err).reply()
	}
	call.via = by.Name
	return g.Invoke(ctx, call)
}
