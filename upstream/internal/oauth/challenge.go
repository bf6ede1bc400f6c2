package oauth

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// maxScopes bounds what a server can add to a saved login.
const maxScopes = 100

// challenge is what a server's WWW-Authenticate header asks for.
type challenge struct {
	Metadata string   `json:"resource_metadata,omitempty"`
	Scopes   []string `json:"scopes,omitempty"`

	bearer            bool
	insufficientScope bool
}

// parseChallenge treats a malformed header as an absent one, since the
// well-known addresses may still work.
func parseChallenge(header http.Header) challenge {
	all, _ := oauthex.ParseWWWAuthenticate(header.Values("WWW-Authenticate"))
	for _, c := range all {
		if c.Scheme == "bearer" {
			return challenge{
				Metadata:          c.Params["resource_metadata"],
				Scopes:            union(strings.Fields(c.Params["scope"])),
				bearer:            true,
				insufficientScope: c.Params["error"] == "insufficient_scope",
			}
		}
	}
	return challenge{}
}

// and combines two challenges; c is the newer.
func (c challenge) and(older challenge) challenge {
	return challenge{Metadata: cmp.Or(c.Metadata, older.Metadata), Scopes: union(older.Scopes, c.Scopes)}
}

// union keeps the first of each scope, in order.
func union(lists ...[]string) []string {
	var all []string
	for _, scope := range slices.Concat(lists...) {
		if len(all) < maxScopes && !slices.Contains(all, scope) {
			all = append(all, scope)
		}
	}
	return all
}
