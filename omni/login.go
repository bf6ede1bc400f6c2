package omni

import (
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
	if o.IdP != nil {
		auth.IdPIssuer, auth.IdPClientID, auth.IdPClientSecret = o.IdP.Issuer, o.IdP.ClientID, o.IdP.ClientSecret
	}
	return auth
}
