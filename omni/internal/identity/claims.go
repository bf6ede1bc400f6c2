package identity

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"omnimcp/omni/config"
)

// profileFor picks the caller whose claims a token has. It refuses a tie
// rather than guess which rights were meant.
func profileFor(profiles map[string]config.Caller, claims map[string]any) (string, *refusal) {
	var best []string
	for name, profile := range profiles {
		switch {
		case !matches(profile.Claims, claims):
		case len(best) == 0 || profile.Priority > profiles[best[0]].Priority:
			best = []string{name}
		case profile.Priority == profiles[best[0]].Priority:
			best = append(best, name)
		}
	}
	switch len(best) {
	case 0:
		return "", &refusal{http.StatusForbidden, "", "the token is valid, but has the claims of no caller in Omni's config"}
	case 1:
		return best[0], nil
	}
	return "", &refusal{http.StatusForbidden, "", "the token has the claims of several callers; one needs a higher priority in Omni's config"}
}

func matches(wanted, claims map[string]any) bool {
	for name, want := range wanted {
		allowed := texts(want)
		accepts := func(value string) bool { return slices.Contains(allowed, value) || slices.Contains(allowed, "*") }
		if !slices.ContainsFunc(claimValues(claims, name), accepts) {
			return false
		}
	}
	return len(wanted) > 0
}

// claimValues returns a claim's values as text. The name is tried whole before
// it is split at dots, since many claims are named by URLs.
func claimValues(claims map[string]any, name string) []string {
	if value, ok := claims[name]; ok {
		if text, ok := value.(string); ok && (name == "scope" || name == "scp") {
			return strings.Fields(text)
		}
		return texts(value)
	}
	head, rest, _ := strings.Cut(name, ".")
	if inner, ok := claims[head].(map[string]any); ok {
		return claimValues(inner, rest)
	}
	return nil
}

// texts flattens a value or a list. An empty string is no value, so that an
// empty variable in the config matches nobody.
func texts(value any) []string {
	switch value := value.(type) {
	case nil, map[string]any:
		return nil
	case []any:
		var all []string
		for _, item := range value {
			all = append(all, texts(item)...)
		}
		return all
	}
	if text := fmt.Sprint(value); text != "" {
		return []string{text}
	}
	return nil
}
