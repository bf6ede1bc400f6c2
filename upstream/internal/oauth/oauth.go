// Package oauth obtains, keeps and attaches the OAuth tokens that upstream
// servers ask for.
//
// A server is believed about where its issuer is only during a login, which a
// person watches. Everything that runs unattended talks to an endpoint that the
// config names or that a login recorded.
package oauth

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"net/url"
	"strings"
)

// The values of Config.Grant.
const (
	AuthorizationCode = "authorization_code"
	ClientCredentials = "client_credentials"
	JWTBearer         = "jwt_bearer"
	TokenExchange     = "token_exchange"
	Enterprise        = "enterprise"
)

// Config has the fields of upstream.Auth, which documents them.
type Config struct {
	Grant             string
	Issuer            string
	TokenURL          string
	ClientID          string
	ClientSecret      string
	PrivateKeyFile    string
	KeyID             string
	ClientMetadataURL string
	RedirectURI       string
	Scopes            []string
	Resource          string
	Audience          string
	AssertionFile     string
	IDPIssuer         string
	IDPClientID       string
	IDPClientSecret   string
}

// Server is an upstream as this package sees it.
type Server struct {
	Config
	// Key names the server's saved login and cached tokens.
	Key string
	// URL is the server's address. Tokens go to its origin and no other.
	URL *url.URL
}

// ErrLoginRequired means that only a person can get the next token.
var ErrLoginRequired = errors.New("login required")

// Manager holds the tokens of one data folder. Any number of processes may
// share the folder.
type Manager struct {
	store  store
	minted cache
	base   http.RoundTripper
}

// NewManager returns a Manager that saves logins in dir, which it creates when
// it first needs to.
func NewManager(dir string) *Manager {
	return &Manager{store: store{dir: dir, lease: lease}, base: http.DefaultTransport}
}

// UsesLogin reports whether the server's tokens come from a person's login.
func (s Server) UsesLogin() bool {
	return s.Grant == "" || s.Grant == AuthorizationCode || s.Grant == Enterprise && s.AssertionFile == ""
}

// account returns what a person logs in to: the server itself, or the identity
// provider, whose one login serves every server behind it.
func (s Server) account() Server {
	if s.Grant != Enterprise {
		return s
	}
	return Server{
		Key: digest("idp", s.IDPIssuer, s.IDPClientID),
		Config: Config{
			Grant:        Enterprise,
			Issuer:       s.IDPIssuer,
			ClientID:     s.IDPClientID,
			ClientSecret: s.IDPClientSecret,
			RedirectURI:  s.RedirectURI,
			Scopes:       []string{"openid"},
		},
	}
}

// resource returns the server's RFC 8707 name. The query is left out because
// people keep API keys there.
func (s Server) resource() string {
	if s.Resource != "" {
		return s.Resource
	}
	return origin(s.URL) + s.URL.EscapedPath()
}

// origin spells equal origins alike.
func origin(u *url.URL) string {
	scheme, host := strings.ToLower(u.Scheme), strings.ToLower(u.Host)
	switch scheme {
	case "http":
		host = strings.TrimSuffix(host, ":80")
	case "https":
		host = strings.TrimSuffix(host, ":443")
	}
	return scheme + "://" + host
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:])
}
