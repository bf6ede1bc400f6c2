//go:build unix && interop

package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestConformance runs each scenario in the tables of the manual, and expects
// the checks that a row names as failing to be the only ones.
func TestConformance(t *testing.T) {
	manual, err := os.ReadFile("../../docs/conformance.md")
	require.NoError(t, err)
	rows := regexp.MustCompile(`(?m)^\| (server|client) \| (.*?) \| (.*?) \| (.*?) \|$`).FindAllStringSubmatch(string(manual), -1)
	require.NotEmpty(t, rows)
	quoted := func(cell string) (names []string) {
		for _, match := range regexp.MustCompile("`(.*?)`").FindAllStringSubmatch(cell, -1) {
			names = append(names, match[1])
		}
		return names
	}
	url := newInteropHome(t, "{}").serveHTTP().url
	for _, row := range rows {
		for version := range strings.SplitSeq(row[2], ", ") {
			for _, scenario := range quoted(row[3]) {
				t.Run(row[1]+"/"+version+"/"+scenario, func(t *testing.T) {
					if scenario != "sse-retry" { // which measures a delay
						t.Parallel()
					}
					args := []string{"server", "--url", url}
					if row[1] == "client" {
						args = []string{"client", "--command", "node conformance.js", "--timeout", "90000"}
					}
					if args = append(args, "--scenario", scenario); version != "extension" {
						args = append(args, "--spec-version", version)
					}
					out, _ := newInteropHome(t, "{}").command("conformance", args...).CombinedOutput()
					text := regexp.MustCompile("\x1b\\[[0-9;]*m").ReplaceAllString(string(out), "")
					require.Regexp(t, `Passed: [1-9]`, text)
					failed := map[string]bool{}
					for _, match := range regexp.MustCompile(`\[([\w-]+) *\] FAILURE`).FindAllStringSubmatch(text, -1) {
						failed[match[1]] = true
					}
					for _, check := range quoted(row[4]) {
						assert.True(t, failed[check], "%s passes now", check)
						delete(failed, check)
					}
					assert.Empty(t, failed, text)
				})
			}
		}
	}
}
