//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"omnimcp/omni/config"
	"omnimcp/testdata/fakemcp"
)

// The manual's code blocks are checked by their language:
//
//	console  is run, and must print what it shows, with … for any text
//	sh       cannot run unattended, so only its commands and flags must exist
//	yaml     must load as a config
//
// A word after the language is a file to save the block as, or "interop" for a
// block that needs that suite's programs.
var codeBlock = regexp.MustCompile("(?ms)^```(\\w+) ?(\\S*)\n(.*?)^```$")

func manualPages(t *testing.T) map[string]string {
	paths, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	pages := map[string]string{}
	for _, path := range append(paths, "../../README.md") {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		pages[path] = string(text)
	}
	return pages
}

func TestManualExamplesWork(t *testing.T) {
	server := fakemcp.New(fakemcp.Options{}).Serve(t)
	for path, page := range manualPages(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			newHome(t, "").follow(strings.ReplaceAll(page, "http://127.0.0.1:9000", server), "")
		})
	}
}

// follow does what a page says, in the blocks that need no suite or this one.
func (h *home) follow(page, suite string) {
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		switch language, word, text := block[1], block[2], block[3]; {
		case language == "console" && (word == "" || word == suite):
			h.replay(text)
		case language == "sh":
			checkCommands(h.t, text)
		case word == "config.yaml":
			h.configure("%s", text)
		case language == "yaml":
			for _, variable := range regexp.MustCompile(`\$\{(\w+)\}`).FindAllStringSubmatch(text, -1) {
				h.t.Setenv(variable[1], "a-long-enough-secret-for-"+variable[1])
			}
			_, err := config.Load(h.write("example.yaml", text))
			require.NoError(h.t, err)
		case language == "json":
			h.write(word, text)
		}
	}
}

// replay runs a transcript in one shell.
func (h *home) replay(transcript string) {
	const separator = "\x1e"
	steps := strings.Split("\n"+transcript, "\n$ ")[1:]
	script := "set -e; exec 2>&1\n"
	for _, step := range steps {
		command, _, _ := strings.Cut(step, "\n")
		script += fmt.Sprintf("%s\nprintf %s\n", command, separator)
	}
	outputs := strings.Split(h.run("sh", "-c", script), separator)
	for i, step := range steps {
		command, shown, _ := strings.Cut(step, "\n")
		pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(shown)), "…", ".*")
		assert.Regexp(h.t, "(?s)^"+pattern+"$", strings.TrimSpace(outputs[i]), command)
	}
}

func checkCommands(t *testing.T, script string) {
	for _, line := range regexp.MustCompile(`(?m)^(?:omni|go run \./cmd/omni) ([^#\n]*)`).FindAllStringSubmatch(script, -1) {
		root := newRootCommand()
		root.InitDefaultCompletionCmd()
		command, rest, err := root.Find(strings.Fields(line[1]))
		require.NoError(t, err, line[0])
		require.NotSame(t, root, command, line[0])
		require.NoError(t, command.ParseFlags(rest), line[0])
		assert.NoError(t, command.ValidateArgs(command.Flags().Args()), line[0])
	}
}

func TestManualLinksLeadSomewhere(t *testing.T) {
	for path, page := range manualPages(t) {
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)#?([^):]*)\)`).FindAllStringSubmatch(page, -1) {
			target, err := os.ReadFile(filepath.Join(filepath.Dir(path), link[1]))
			if assert.NoError(t, err, path) && link[2] != "" {
				assert.Contains(t, strings.ToLower(strings.ReplaceAll(string(target), " ", "-")), "#-"+link[2]+"\n", path)
			}
		}
	}
}
