package oauth

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// chooseClient takes the first that applies of a fixed client id, a client
// metadata document and dynamic registration.
func (m *Manager) chooseClient(ctx context.Context, s Server, at authority, redirectURI string) (client, error) {
	c := client{
		Issuer: at.Issuer, TokenURL: at.TokenEndpoint, RevokeURL: at.RevocationEndpoint,
		Method: authMethod(s.Config, at.TokenEndpointAuthMethodsSupported),
	}
	switch {
	case s.ClientID != "":
		c.ID = s.ClientID
	case s.ClientMetadataURL != "" && at.ClientIDMetadataDocumentSupported:
		c.ID = s.ClientMetadataURL
	case at.RegistrationEndpoint != "":
		return m.register(ctx, s, at, c, redirectURI)
	default:
		return c, fmt.Errorf("issuer %q has no dynamic registration; %s", at.Issuer, registerByHand)
	}
	return c, nil
}

const registerByHand = "register a client there with the redirect URI http://localhost:PORT/callback, " +
	"then set oauth.client_id and oauth.callback_port for this server"

// register makes a new client for each login. One kept from an earlier login
// may have been deleted, which the browser would show and Omni never learn.
func (m *Manager) register(ctx context.Context, s Server, at authority, c client, redirectURI string) (client, error) {
	request := &oauthex.ClientRegistrationMetadata{
		ClientName:              "Omni",
		ApplicationType:         "native",
		RedirectURIs:            []string{redirectURI},
		GrantTypes:              []string{"authorization_code", "refresh_token"},
		ResponseTypes:           []string{"code"},
		TokenEndpointAuthMethod: registrationMethod(at.TokenEndpointAuthMethodsSupported),
	}
	if len(at.GrantTypesSupported) > 0 && !slices.Contains(at.GrantTypesSupported, "refresh_token") {
		request.GrantTypes = request.GrantTypes[:1]
	}
	issued, err := oauthex.RegisterClient(ctx, at.RegistrationEndpoint, request, m.endpoints(s).client())
	if err != nil {
		return c, fmt.Errorf("issuer %q did not register Omni (%.300q); %s", at.Issuer, err.Error(), registerByHand)
	}
	c.ID, c.Secret, c.Method = issued.ClientID, issued.ClientSecret, methodNone
	if c.Secret != "" {
		c.Method = cmp.Or(issued.TokenEndpointAuthMethod, request.TokenEndpointAuthMethod)
	}
	return c, nil
}

// registrationMethod prefers a public client, which has no secret to keep.
func registrationMethod(supported []string) string {
	for _, method := range []string{methodNone, methodBasic, methodPost} {
		if slices.Contains(supported, method) {
			return method
		}
	}
	return methodNone
}
