package omni

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"omnimcp/omni/config"
	"omnimcp/upstream"
)

func newCredentials(dataDir string) *upstream.Credentials {
	return upstream.NewCredentials(filepath.Join(dataDir, "logins"))
}

func upstreamAuth(o *config.OAuth) *upstream.Auth {
	if o == nil {
		return nil
	}
	auth := &upstream.Auth{
		Grant: o.Grant, Issuer: o.Issuer, TokenURL: o.TokenURL,
		ClientID: o.ClientID, ClientSecret: o.ClientSecret, PrivateKeyFile: o.PrivateKeyFile, KeyID: o.KeyID,
		ClientMetadataURL: o.ClientMetadataURL, RedirectURI: o.RedirectURI,
		Scopes: o.Scopes, Resource: o.Resource, Audience: o.Audience, AssertionFile: o.AssertionFile,
	}
	if o.CallbackPort != 0 {
		auth.RedirectURI = fmt.Sprintf("http://localhost:%d/callback", o.CallbackPort)
	}
	if o.IDP != nil {
		auth.IDPIssuer, auth.IDPClientID, auth.IDPClientSecret = o.IDP.Issuer, o.IDP.ClientID, o.IDP.ClientSecret
	}
	return auth
}

func (g *Gateway) loginSpec(ctx context.Context, name string) (upstream.Spec, error) {
	_, s, err := g.managed(ctx, name)
	if err != nil {
		return upstream.Spec{}, err
	}
	if s.off != "" {
		return upstream.Spec{}, errors.New(s.failOff().text)
	}
	return s.spec, nil
}

// Login has a person log in for a server. It calls visit with the address that
// they must open, and waits until they have finished there.
func (g *Gateway) Login(ctx context.Context, name string, visit func(address string)) error {
	spec, err := g.loginSpec(ctx, name)
	if err != nil {
		return err
	}
	return newCredentials(g.opts.DataDir).Login(ctx, spec, visit)
}

// Logout deletes a server's saved login, and asks its issuer to revoke it.
func (g *Gateway) Logout(ctx context.Context, name string) error {
	spec, err := g.loginSpec(ctx, name)
	if err != nil {
		return err
	}
	return newCredentials(g.opts.DataDir).Logout(ctx, spec)
}
