package upstream

import "net/http"

// Auth says how to obtain a server's credential.
type Auth struct{}

// Credentials obtains and keeps the credentials of every server.
type Credentials struct{}

// perCaller reports whether the credential differs by [Identity.Caller], so
// that connections and private lists do too.
func (a *Auth) perCaller() bool { return false }

// transport wraps next, through which every HTTP request to the server passes.
func (c *Credentials) transport(_ Spec, _ func() Identity, next http.RoundTripper) http.RoundTripper {
	return next
}
