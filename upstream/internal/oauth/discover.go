package oauth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

const wellKnownResource = "/.well-known/oauth-protected-resource"

var errNoMetadata = errors.New("publishes no OAuth metadata")

// authority is where to log in for a server, and what to ask for there.
type authority struct {
	*oauthex.AuthServerMeta
	resource string
	scopes   []string
}

// discover finds the server's issuer. asked is what the server has demanded of
// earlier calls, which a probe may not bring out.
func (m *Manager) discover(ctx context.Context, s Server, probe *http.Client, asked challenge) (authority, error) {
	if s.Grant == Enterprise {
		meta, err := m.issuerMetadata(ctx, s, s.Issuer)
		return authority{AuthServerMeta: meta}, err
	}
	fresh, refused, err := probeServer(ctx, probe, s.URL)
	if err != nil {
		return authority{}, fmt.Errorf("reaching the server: %w", withoutURL(err))
	}
	asked = fresh.and(asked)
	found := authority{resource: s.resource(), scopes: asked.Scopes}

	described, err := m.resourceMetadata(ctx, s, asked.Metadata)
	switch {
	case err == nil:
		found.resource = cmp.Or(s.Resource, described.Resource)
		if len(found.scopes) == 0 {
			found.scopes = described.ScopesSupported
		}
		found.AuthServerMeta, err = m.issuerMetadata(ctx, s, cmp.Or(s.Issuer, described.AuthorizationServers[0]))
	case s.Issuer != "":
		found.AuthServerMeta, err = m.issuerMetadata(ctx, s, s.Issuer)
	case errors.Is(err, errNoMetadata):
		found.AuthServerMeta, err = m.ownIssuer(ctx, s, refused)
	}
	return found, err
}

// probeServer makes harmless requests without a token, to draw a challenge.
// The GET is for the older SSE transport.
func probeServer(ctx context.Context, probe *http.Client, address *url.URL) (c challenge, refused bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, try := range []struct{ method, body string }{
		{http.MethodPost, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`},
		{http.MethodGet, ""},
	} {
		req, err := http.NewRequestWithContext(ctx, try.method, address.String(), strings.NewReader(try.body))
		if err != nil {
			return challenge{}, false, err
		}
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Accept", "application/json, text/event-stream")
		resp, err := probe.Do(req)
		if err != nil {
			return challenge{}, false, err
		}
		resp.Body.Close()
		if resp.StatusCode == http.StatusUnauthorized {
			return parseChallenge(resp.Header), true, nil
		}
	}
	return challenge{}, false, nil
}

// resourceMetadata fetches the server's RFC 9728 document. The SDK's function
// wants its resource to equal the URL, and many servers name their origin.
func (m *Manager) resourceMetadata(ctx context.Context, s Server, named string) (*oauthex.ProtectedResourceMetadata, error) {
	root := origin(s.URL) + wellKnownResource
	for _, address := range slices.Compact([]string{named, root + strings.TrimSuffix(s.URL.EscapedPath(), "/"), root}) {
		if address == "" {
			continue
		}
		var meta oauthex.ProtectedResourceMetadata
		switch err := getJSON(ctx, m.endpoints(s).client(), address, &meta); {
		case errors.Is(err, errNoMetadata):
			continue
		case err != nil:
			return nil, fmt.Errorf("reading the server's OAuth metadata: %w", withoutURL(err))
		case meta.Resource != s.Resource && !covers(meta.Resource, s.URL):
			return nil, fmt.Errorf("the server asks for a token meant for %.200q, which is not its own address; set oauth.resource if that is intended", meta.Resource)
		case meta.Resource == "" || len(meta.AuthorizationServers) == 0:
			return nil, errors.New("the server's OAuth metadata names no resource or no issuer; set oauth.issuer")
		}
		return &meta, nil
	}
	return nil, errNoMetadata
}

// covers reports whether resource is the server's address or a parent of it.
func covers(resource string, server *url.URL) bool {
	u, err := url.Parse(resource)
	return err == nil && origin(u) == origin(server) &&
		strings.HasPrefix(server.Path+"/", strings.TrimSuffix(u.Path, "/")+"/")
}

func getJSON(ctx context.Context, client *http.Client, address string, into any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= 500 {
		return fmt.Errorf("status %d", resp.StatusCode)
	}
	// Many sites answer every unknown path with their home page.
	if resp.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(resp.Body, maxMetadata)).Decode(into) != nil {
		return errNoMetadata
	}
	return nil
}

// issuerMetadata fetches RFC 8414 or OpenID metadata, which must name issuer.
func (m *Manager) issuerMetadata(ctx context.Context, s Server, issuer string) (*oauthex.AuthServerMeta, error) {
	meta, err := auth.GetAuthServerMetadata(ctx, issuer, m.endpoints(s).client())
	if err == nil && meta == nil {
		err = errNoMetadata
	}
	if err != nil {
		return nil, fmt.Errorf("issuer %.200q: %w", issuer, err)
	}
	return meta, nil
}

// ownIssuer follows MCP 2025-03-26, where a server is its own issuer and may
// leave its endpoints at fixed paths.
func (m *Manager) ownIssuer(ctx context.Context, s Server, refused bool) (*oauthex.AuthServerMeta, error) {
	base := origin(s.URL)
	meta, err := m.issuerMetadata(ctx, s, base)
	if !errors.Is(err, errNoMetadata) {
		return meta, err
	}
	if !refused {
		return nil, errors.New("the server asks for no login and publishes no OAuth metadata; set oauth.issuer if it has an issuer")
	}
	return &oauthex.AuthServerMeta{
		Issuer:                        base,
		AuthorizationEndpoint:         base + "/authorize",
		TokenEndpoint:                 base + "/token",
		RegistrationEndpoint:          base + "/register",
		CodeChallengeMethodsSupported: []string{"S256"},
	}, nil
}
