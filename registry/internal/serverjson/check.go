package serverjson

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Check holds a document that is being published to the format's rules, so that
// other hosts can read what this registry serves.
func (d *Document) Check() error {
	var faults []string
	need := func(ok bool, format string, args ...any) {
		if !ok {
			faults = append(faults, fmt.Sprintf(format, args...))
		}
	}
	length := utf8.RuneCountInString(d.Description)
	need(length >= 1 && length <= 100, "description has %d characters and must have 1 to 100", length)
	need(utf8.RuneCountInString(d.Title) <= 100, "title must have at most 100 characters")
	need(IsExact(d.Version), "version %q must be exact, not a range", d.Version)
	for i, remote := range d.Remotes {
		need(remote.Type == "streamable-http" || remote.Type == "sse", "remotes[%d].type must be streamable-http or sse", i)
		need(isURLTemplate(remote.URL), "remotes[%d].url must start with http:// or https://", i)
		need(allNamed(remote.Headers), "each of remotes[%d].headers needs a name", i)
	}
	for i, p := range d.Packages {
		need(p.RegistryType != "" && p.Identifier != "", "packages[%d] needs registryType and identifier", i)
		need(p.Version == "" || IsExact(p.Version), "packages[%d].version %q must be exact", i, p.Version)
		need(slices.Contains([]string{"stdio", "streamable-http", "sse"}, p.Transport.Type),
			"packages[%d].transport.type must be stdio, streamable-http or sse", i)
		need(p.Transport.Type == "stdio" || isURLTemplate(p.Transport.URL), "packages[%d].transport needs a url", i)
		need(allNamed(p.Environment), "each of packages[%d].environmentVariables needs a name", i)
		need(!slices.ContainsFunc(slices.Concat(p.RuntimeArguments, p.PackageArguments), malformedArgument),
			"each argument of packages[%d] must be named, with a name, or positional, with a value or valueHint", i)
	}
	if len(faults) > 0 {
		return errors.New(strings.Join(faults, "; "))
	}
	return nil
}

// IsExact reports whether version names one release: neither a range nor latest.
func IsExact(version string) bool {
	release, _, _ := strings.Cut(version, "-")
	return version != "" && version != "latest" && !strings.ContainsAny(version, "^~<>=*|, ") &&
		!slices.Contains(strings.Split(strings.ToLower(release), "."), "x")
}

func isURLTemplate(url string) bool {
	return !strings.ContainsAny(url, " \t\r\n") && (strings.HasPrefix(url, "http://") || strings.HasPrefix(url, "https://"))
}

func allNamed(inputs []Input) bool {
	return !slices.ContainsFunc(inputs, func(in Input) bool { return in.Name == "" })
}

func malformedArgument(in Input) bool {
	if in.Type == "named" {
		return in.Name == ""
	}
	return in.Type != "positional" || in.Value == nil && in.ValueHint == ""
}
