package serverjson

import (
	"bytes"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// Disclosure is how much of a document its reader may see.
type Disclosure struct {
	// Secrets keeps the values of secret inputs.
	Secrets bool
	// Standing keeps the owner, tier, eval score and SLA of each policy.
	Standing bool
	// Rules keeps each policy whole.
	Rules bool
}

// Censor returns the document as d allows, and whether that left out any rule.
// It also drops what old registries wrote and the format forbids, because a
// strict reader would refuse the whole page: an empty repository, and a package
// version of "latest".
func (d *Document) Censor(show Disclosure) (doc map[string]any, withheld bool) {
	decoder := json.NewDecoder(bytes.NewReader(d.raw))
	decoder.UseNumber()
	_ = decoder.Decode(&doc) // Parse has read it as an object
	if repository, _ := doc["repository"].(map[string]any); len(repository) == 0 {
		delete(doc, "repository")
	}
	packages, _ := doc["packages"].([]any)
	for _, p := range packages {
		if p, ok := p.(map[string]any); ok && p["version"] == "latest" {
			delete(p, "version")
		}
	}
	if !show.Secrets {
		dropSecrets(doc["remotes"], false)
		dropSecrets(doc["packages"], false)
	}
	if !show.Rules {
		meta, _ := doc["_meta"].(map[string]any)
		provided, _ := meta[PublisherKey].(map[string]any)
		misplaced := dropRules(meta, false)
		withheld = dropRules(provided, show.Standing) || misplaced
	}
	return doc, withheld
}

func dropRules(values map[string]any, keepStanding bool) (dropped bool) {
	for key, value := range values {
		if !isPolicyKey(key) {
			continue
		}
		policy, isObject := value.(map[string]any)
		if !isObject || !keepStanding {
			delete(values, key)
			dropped = true
			continue
		}
		for rule := range policy {
			if !slices.Contains([]string{"owner", "tier", "eval_score", "sla"}, rule) {
				delete(policy, rule)
				dropped = true
			}
		}
	}
	return dropped
}

// dropSecrets walks remotes or packages. The variables of a secret are secret.
func dropSecrets(node any, secret bool) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			dropSecrets(item, secret)
		}
	case map[string]any:
		name, _ := node["name"].(string)
		hint, _ := node["valueHint"].(string)
		value, hasValue := node["value"].(string)
		assigned, _, isAssignment := strings.Cut(value, "=")
		secret = secret || node["isSecret"] == true || SecretName(name) || SecretName(hint) || isAssignment && SecretName(assigned)
		if secret {
			delete(node, "default")
			delete(node, "choices")
		}
		if secret && hasValue && !onlyPlaceholders(value) {
			// The reader supplies a value of their own, so the input needs a name.
			delete(node, "value")
			node["isSecret"] = true
			if node["type"] == "positional" && hint == "" {
				node["valueHint"] = "secret"
			}
		}
		for key, child := range node {
			switch child := child.(type) {
			case string:
				if key == "url" || key == "registryBaseUrl" || key == "value" || key == "default" {
					node[key] = MaskURL(child)
				}
			case map[string]any:
				if key != "variables" {
					dropSecrets(child, secret)
					continue
				}
				for name, variable := range child {
					dropSecrets(variable, secret || SecretName(name))
				}
			default:
				dropSecrets(child, secret)
			}
		}
	}
}

// onlyPlaceholders reports whether value is like "Bearer {token}" or
// "TOKEN={token}", which tell how to send a secret and hold none.
func onlyPlaceholders(value string) bool {
	prefix, rest, found := strings.Cut(value, "{")
	return found && len(prefix) <= 64 && strings.IndexByte(rest, '}') == len(rest)-1 && !strings.ContainsAny(rest, `"':`) &&
		(prefix == "" || strings.Count(prefix, " ")+strings.Count(prefix, "=") == 1 && strings.ContainsAny(prefix[len(prefix)-1:], " ="))
}

// SecretName reports whether an input's name says that it holds a credential.
// Publishers often forget isSecret.
func SecretName(name string) bool {
	letters := strings.ToLower(strings.TrimRightFunc(name, func(r rune) bool { return !unicode.IsLetter(r) }))
	return slices.ContainsFunc([]string{"token", "secret", "password", "passwd", "key", "authorization", "cookie", "credential", "credentials"},
		func(word string) bool { return strings.HasSuffix(letters, word) })
}

// Mask stands in for a secret.
const Mask = "REDACTED"

// MaskURL hides the password and the secret query values of a URL or a URL
// template. Other text stays as it is.
func MaskURL(text string) string {
	scheme, rest, isURL := strings.Cut(text, "://")
	if !isURL {
		return text
	}
	authority, _, _ := strings.Cut(rest, "/")
	if at := strings.LastIndexByte(authority, '@'); at >= 0 && !strings.HasSuffix(authority[:at], "}") {
		rest = Mask + rest[at:]
	}
	rest, query, hasQuery := strings.Cut(rest, "?")
	if hasQuery {
		pairs := strings.Split(query, "&")
		for i, pair := range pairs {
			key, value, _ := strings.Cut(pair, "=")
			if name, _ := url.QueryUnescape(key); SecretName(name) && !onlyPlaceholders(value) {
				pairs[i] = key + "=" + Mask
			}
		}
		rest += "?" + strings.Join(pairs, "&")
	}
	return scheme + "://" + rest
}
