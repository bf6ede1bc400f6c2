package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// Transport puts a server's token on the requests to its origin.
type Transport struct {
	Manager *Manager
	Server  Server
	// CallerToken returns the token that TokenExchange trades in.
	CallerToken func() string
	// OnlyIfChallenged leaves alone a 401 that asks for no bearer token, for a
	// server that may want some other credential.
	OnlyIfChallenged bool
	Next             http.RoundTripper

	// tokenless is when there was last found to be no token. Most servers have
	// none, and looking means opening a file.
	tokenless atomic.Pointer[time.Time]
}

// Unauthorized is a RoundTrip error after which the server has surely not acted
// on the request: it never got it, or turned it away at the door.
type Unauthorized struct{ Err error }

func (e *Unauthorized) Error() string { return e.Err.Error() }
func (e *Unauthorized) Unwrap() error { return e.Err }

// RoundTrip renews a token that the server rejects, and tries once more.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if origin(req.URL) != origin(t.Server.URL) {
		return t.Next.RoundTrip(req)
	}
	token, looked, err := t.token(req.Context())
	if err != nil {
		closeBody(req)
		return nil, &Unauthorized{err}
	}
	resp, err := t.send(req, token)
	if err == nil && resp.StatusCode == http.StatusUnauthorized && (token != "" || !looked) {
		t.tokenless.Store(nil)
		resp, err = t.retry(req, resp, token)
	}
	if err != nil {
		return nil, err
	}
	if err := t.explain(req, resp); err != nil {
		resp.Body.Close()
		return nil, &Unauthorized{err}
	}
	return resp, nil
}

func (t *Transport) token(ctx context.Context) (token string, looked bool, err error) {
	if at := t.tokenless.Load(); at != nil && time.Since(*at) < time.Second {
		return "", false, nil
	}
	if token, err = t.Manager.token(ctx, t.Server, t.CallerToken(), ""); token == "" && err == nil {
		t.tokenless.Store(new(time.Now()))
	}
	return token, true, err
}

func (t *Transport) send(req *http.Request, token string) (*http.Response, error) {
	if token != "" {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+token)
	}
	return t.Next.RoundTrip(req)
}

// retry returns the refusal itself if there is nothing new to try.
func (t *Transport) retry(req *http.Request, refusal *http.Response, rejected string) (*http.Response, error) {
	token, err := t.Manager.token(req.Context(), t.Server, t.CallerToken(), rejected)
	hasBody := req.Body != nil && req.Body != http.NoBody
	if err == nil && (token == "" || hasBody && req.GetBody == nil) {
		return refusal, nil
	}
	refusal.Body.Close()
	if err == nil && hasBody {
		req = req.Clone(req.Context())
		req.Body, err = req.GetBody()
	}
	if err != nil {
		return nil, &Unauthorized{err}
	}
	return t.send(req, token)
}

// explain turns a refusal of our credentials into what to do about it. Other
// responses give nil.
func (t *Transport) explain(req *http.Request, resp *http.Response) error {
	if resp.StatusCode != http.StatusUnauthorized && resp.StatusCode != http.StatusForbidden {
		return nil
	}
	s, asked := t.Server, parseChallenge(resp.Header)
	scopes := strings.Join(asked.Scopes, " ")
	interactive := s.UsesLogin() && s.Grant != Enterprise
	unlisted := slices.ContainsFunc(asked.Scopes, func(scope string) bool { return !slices.Contains(s.Scopes, scope) })
	switch {
	case resp.StatusCode == http.StatusForbidden && !asked.insufficientScope, t.OnlyIfChallenged && !asked.bearer:
		return nil
	case asked.insufficientScope && (!interactive || len(s.Scopes) > 0 && unlisted):
		return fmt.Errorf("the server wants the scopes %.200q; list them in its oauth.scopes, and have the issuer grant them", scopes)
	case !interactive:
		return errors.New("the server rejected a new token from its issuer; check its oauth.resource, oauth.audience and oauth.scopes")
	}
	// If this fails, the login has the same trouble with the file and reports it.
	_ = t.Manager.remember(req.Context(), s, asked)
	if asked.insufficientScope {
		return fmt.Errorf("%w for the scopes %.200q", ErrLoginRequired, scopes)
	}
	return ErrLoginRequired
}
