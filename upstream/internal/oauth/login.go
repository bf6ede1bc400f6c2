package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/oauth2"
)

const offlineAccess = "offline_access"

// Login runs the authorization code flow with PKCE and saves its tokens. probe
// reaches the server as a call would, but with no token. visit takes the
// person to an address, and need not wait for them.
func (m *Manager) Login(ctx context.Context, s Server, probe *http.Client, visit func(address string)) error {
	s = s.account()
	previous, err := m.store.read(s.Key)
	if err != nil && !errors.Is(err, errDamaged) {
		return err
	}
	at, err := m.discover(ctx, s, probe, previous.Asked)
	if err != nil {
		return err
	}
	if err := m.checkAuthority(s, at, previous); err != nil {
		return err
	}
	at.scopes = chooseScopes(s, at, previous)
	next, err := m.authorize(ctx, s, at, visit)
	if err != nil {
		return err
	}
	return m.store.update(ctx, s.Key, func(*record) (*record, error) { return next, nil })
}

func (m *Manager) checkAuthority(s Server, at authority, previous *record) error {
	if !slices.Contains(at.CodeChallengeMethodsSupported, "S256") {
		return fmt.Errorf("issuer %q does not advertise PKCE with S256, without which a login is not safe", at.Issuer)
	}
	// A fixed client belongs to one issuer, and its secret must not reach another.
	if was := previous.Client.Issuer; s.ClientID != "" && s.Issuer == "" && was != "" && was != at.Issuer {
		return fmt.Errorf("the server's issuer changed from %q to %q; set oauth.issuer to the one that knows oauth.client_id", was, at.Issuer)
	}
	page, err := url.Parse(at.AuthorizationEndpoint)
	if err != nil {
		return err
	}
	return m.endpoints(s).check(page)
}

// chooseScopes asks for what the config lists, or else for what the server
// wants on top of what the last login had.
func chooseScopes(s Server, at authority, previous *record) []string {
	scopes := s.Scopes
	if len(scopes) == 0 {
		scopes = at.scopes
		if previous.Client.Issuer == at.Issuer {
			scopes = union(previous.Scopes, scopes)
		}
	}
	if slices.Contains(at.ScopesSupported, offlineAccess) {
		scopes = union(scopes, []string{offlineAccess})
	}
	return scopes
}

func (m *Manager) authorize(ctx context.Context, s Server, at authority, visit func(string)) (*record, error) {
	back, err := listen(s.RedirectURI)
	if err != nil {
		return nil, err
	}
	defer back.close()
	c, err := m.chooseClient(ctx, s, at, back.uri)
	if err != nil {
		return nil, err
	}

	verifier := oauth2.GenerateVerifier()
	visit(authorizationURL(s, at, c, back, verifier))
	code, err := back.wait(ctx, at)
	if err != nil {
		return nil, err
	}
	token, err := m.requestToken(ctx, s, c, grant("authorization_code",
		"code", code, "code_verifier", verifier, "redirect_uri", back.uri, "resource", at.resource))
	if err != nil {
		return nil, err
	}
	next := &record{Client: c, Resource: at.resource, Scopes: at.scopes}
	return next, next.take(s, token)
}

func authorizationURL(s Server, at authority, c client, back *callback, verifier string) string {
	flow := oauth2.Config{
		ClientID: c.ID, RedirectURL: back.uri, Scopes: at.scopes,
		Endpoint: oauth2.Endpoint{AuthURL: at.AuthorizationEndpoint},
	}
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(verifier)}
	extra := withValues(url.Values{}, "resource", at.resource, "audience", s.Audience)
	if slices.Contains(at.scopes, offlineAccess) && slices.Contains(at.scopes, "openid") {
		// OpenID providers ignore offline_access without it.
		extra.Set("prompt", "consent")
	}
	for key := range extra {
		options = append(options, oauth2.SetAuthURLParam(key, extra.Get(key)))
	}
	return flow.AuthCodeURL(back.state, options...)
}

// ErrNotRevoked means that a login is gone from this machine, but its issuer
// may still honour a copy.
var ErrNotRevoked = errors.New("the login is deleted here, but its issuer did not revoke it")

// Logout deletes the saved login, and revokes it if its issuer offers that.
func (m *Manager) Logout(ctx context.Context, s Server) error {
	s = s.account()
	var last record
	err := m.store.update(ctx, s.Key, func(current *record) (*record, error) {
		last = *current
		return nil, nil
	})
	if err != nil || last.Token == "" || last.Client.RevokeURL == "" {
		return err
	}
	if err := m.revoke(ctx, s, last.Client, cmp.Or(last.RefreshToken, last.Token)); err != nil {
		return fmt.Errorf("%w: %w", ErrNotRevoked, err)
	}
	return nil
}

// take puts a token endpoint's answer in the record.
func (r *record) take(s Server, token *oauth2.Token) error {
	r.RefreshToken = token.RefreshToken
	if granted, _ := token.Extra("scope").(string); granted != "" {
		r.Scopes = union(strings.Fields(granted))
	}
	if s.Grant != Enterprise {
		r.Token, r.RenewAt = token.AccessToken, renewAt(token.Expiry)
		return nil
	}
	idToken, _ := token.Extra("id_token").(string)
	expiry, err := idTokenExpiry(idToken, r.Client)
	r.Token, r.RenewAt = idToken, renewAt(expiry)
	return err
}
