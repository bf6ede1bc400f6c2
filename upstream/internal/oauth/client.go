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
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// The ways in which a client proves itself at a token endpoint.
const (
	methodNone  = "none"
	methodBasic = "client_secret_basic"
	methodPost  = "client_secret_post"
	methodJWT   = "private_key_jwt"
)

// client is Omni's standing at one issuer. A saved login holds one, which is
// what binds its tokens to that issuer.
type client struct {
	Issuer    string `json:"issuer"`
	TokenURL  string `json:"token_url"`
	RevokeURL string `json:"revoke_url,omitempty"`
	ID        string `json:"id"`
	Method    string `json:"auth_method"`
	// Secret is one that dynamic registration issued. The config's own secret
	// is never copied to disk.
	Secret string `json:"secret,omitempty"`
}

// authMethod picks how the configured client authenticates, given the methods
// that its issuer supports.
func authMethod(cfg Config, supported []string) string {
	switch {
	case cfg.PrivateKeyFile != "":
		return methodJWT
	case cfg.ClientSecret == "":
		return methodNone
	case slices.Contains(supported, methodPost) && !slices.Contains(supported, methodBasic):
		return methodPost
	}
	return methodBasic
}

// authenticate adds the client's proof to form, and returns the secret for the
// methods that have one.
func (c client) authenticate(cfg Config, form url.Values) (secret string, err error) {
	switch c.Method {
	case methodNone:
		return "", nil
	case methodJWT:
		assertion, err := signAssertion(cfg, cmp.Or(c.Issuer, c.TokenURL))
		form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
		form.Set("client_assertion", assertion)
		return "", err
	}
	return cmp.Or(c.Secret, cfg.ClientSecret), nil
}

// requestToken posts one grant, given as its form, to the client's issuer.
func (m *Manager) requestToken(ctx context.Context, s Server, c client, form url.Values) (*oauth2.Token, error) {
	secret, err := c.authenticate(s.Config, form)
	if err != nil {
		return nil, err
	}
	// This Config is x/oauth2's way to send any grant. Left to guess the style,
	// it would send a single-use code or refresh token twice.
	request := clientcredentials.Config{
		ClientID: c.ID, ClientSecret: secret, TokenURL: c.TokenURL,
		EndpointParams: form, AuthStyle: oauth2.AuthStyleInParams,
	}
	if c.Method == methodBasic {
		request.AuthStyle = oauth2.AuthStyleInHeader
	}
	token, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, m.endpoints(s).client()))
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return nil, newRefusal(answer, secret, form)
	}
	if err != nil {
		return nil, fmt.Errorf("asking %s for a token: %w", c.TokenURL, withoutURL(err))
	}
	return token, nil
}

// revoke asks the issuer to cancel a token (RFC 7009).
func (m *Manager) revoke(ctx context.Context, s Server, c client, token string) error {
	form := url.Values{"token": {token}}
	secret, err := c.authenticate(s.Config, form)
	if err != nil {
		return err
	}
	if c.Method != methodBasic {
		form = withValues(form, "client_id", c.ID, "client_secret", secret)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.RevokeURL, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if c.Method == methodBasic {
		req.SetBasicAuth(url.QueryEscape(c.ID), url.QueryEscape(secret))
	}
	resp, err := m.endpoints(s).client().Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("the issuer answered with status %d", resp.StatusCode)
	}
	return nil
}

// refusal is a token endpoint's error, with no credential in it.
type refusal struct {
	status            int
	code, description string
}

func newRefusal(answer *oauth2.RetrieveError, secret string, form url.Values) *refusal {
	// Some issuers quote the request, and this text reaches logs and callers.
	description := answer.ErrorDescription
	for _, sent := range []string{
		secret, form.Get("code"), form.Get("refresh_token"),
		form.Get("subject_token"), form.Get("assertion"), form.Get("client_assertion"),
	} {
		if sent != "" {
			description = strings.ReplaceAll(description, sent, "[redacted]")
		}
	}
	return &refusal{status: answer.Response.StatusCode, code: answer.ErrorCode, description: description}
}

func (r *refusal) Error() string {
	if r.code == "" {
		return fmt.Sprintf("the issuer's token endpoint answered with status %d", r.status)
	}
	return "the issuer refused: " + quoteError(r.code, r.description)
}

// final reports whether asking again with the same grant is pointless.
func (r *refusal) final() bool {
	passing := []string{"", "server_error", "temporarily_unavailable", "slow_down"}
	return r.status < 500 && r.status != http.StatusTooManyRequests && !slices.Contains(passing, r.code)
}

// quoteError makes an issuer's words short, and safe for a terminal.
func quoteError(code, description string) string {
	if description != "" {
		code += ": " + description
	}
	return fmt.Sprintf("%.300q", code)
}

// withValues sets each key and value of pairs in form, skipping empty values.
func withValues(form url.Values, pairs ...string) url.Values {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			form.Set(pair[0], pair[1])
		}
	}
	return form
}

func grant(grantType string, pairs ...string) url.Values {
	return withValues(url.Values{"grant_type": {grantType}}, pairs...)
}

// renewAt returns when to replace a token: early enough that it does not
// expire on its way to the server. Zero stays zero, for an unknown expiry.
func renewAt(expiry time.Time) time.Time {
	if expiry.IsZero() {
		return expiry
	}
	// Round drops the monotonic reading, which stands still while a laptop sleeps.
	return expiry.Add(-min(30*time.Second, time.Until(expiry)/10)).Round(0)
}
