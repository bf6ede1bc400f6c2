package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"omnimcp/registry"
	"omnimcp/upstream"
)

const maxDefinitionBytes = 64 << 20

func newCrawlCommand(a *app) *cobra.Command {
	var namespace string
	cmd := &cobra.Command{
		Use: "crawl FOLDER", Short: "Propose a server for each OpenAPI document and .proto service in a folder",
		Long:    "Crawl proposes servers for review. A second run proposes only what has changed, and deprecates those whose files are gone.",
		Example: "  omni registry crawl ./apis --namespace com.example", Args: cobra.ExactArgs(1),
		RunE: a.run(func(s *session, args []string) error {
			root, err := filepath.Abs(args[0])
			if err = cmp.Or(err, s.Registry().Wait(s.ctx)); err != nil {
				return err
			}
			c := &crawler{session: s, root: root, namespace: namespace, seen: map[string]bool{}}
			if err := filepath.WalkDir(root, c.visit); err != nil {
				return err
			}
			return c.finish()
		}),
	}
	cmd.Flags().StringVar(&namespace, "namespace", "local", "the `namespace` of the servers' names")
	return cmd
}

type crawler struct {
	*session
	root, namespace    string
	seen               map[string]bool
	proposed, failures int
}

func (c *crawler) visit(path string, entry fs.DirEntry, err error) error {
	switch ext := strings.ToLower(filepath.Ext(path)); {
	case err != nil:
		return err
	case entry.IsDir() && path != c.root && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules"):
		return fs.SkipDir
	case !entry.Type().IsRegular() || !slices.Contains([]string{".json", ".yaml", ".yml", ".proto"}, ext):
	default:
		if err := c.propose(path, ext == ".proto"); err != nil {
			c.failures++
			c.tell("%s: %v", path, err)
		}
	}
	return c.ctx.Err()
}

func (c *crawler) propose(path string, isProto bool) error {
	spec, d := upstream.Spec{OpenAPI: &upstream.OpenAPI{Document: path}}, registry.Definition{OpenAPI: path, Root: c.root}
	marker := `(?m)(^|[{,])\s*["']?(openapi|swagger)["']?\s*:\s*["']?\d`
	if isProto {
		spec, d = upstream.Spec{GRPC: &upstream.GRPC{Protos: []string{path}, ImportPaths: []string{c.root}}}, registry.Definition{Proto: path, Root: c.root}
		marker = `\bservice\s+\w+\s*\{`
	}
	text, err := readText(c.cmd, path, maxDefinitionBytes)
	if err != nil || !regexp.MustCompile(marker).Match(text) {
		return err
	}
	name := c.nameOf(path)
	c.seen[name] = true
	found, err := upstream.ReadDefinition(c.ctx, spec)
	if err != nil {
		return err
	}
	tools, err := json.Marshal(found.Tools)
	if err != nil {
		return err
	}
	d.URL, d.Digest = found.URL, fmt.Sprintf("%x", sha256.Sum256(tools))
	entry, err := c.Registry().Propose(c.ctx, operator().Name, name, cmp.Or(found.Description, found.Title, name), d)
	if entry != nil {
		c.proposed++
		c.say("proposed %s %s, with %d tools", name, entry.Version, len(found.Tools))
	}
	return err
}

// nameOf goes by the path, which outlasts changes to a title.
func (c *crawler) nameOf(path string) string {
	relative, _ := filepath.Rel(c.root, path) // the walk found it there
	if relative == "." {
		relative = filepath.Base(path)
	}
	slug := func(text string) string {
		return c.namespace + "/" + strings.Trim(regexp.MustCompile(`[^A-Za-z0-9_]+`).ReplaceAllString(text, "-"), "-")
	}
	if name := slug(strings.TrimSuffix(relative, filepath.Ext(relative))); !c.seen[name] {
		return name
	}
	return slug(relative)
}

func (c *crawler) finish() error {
	for _, name := range c.Registry().Proposed(c.root) {
		if c.seen[name] || !strings.HasPrefix(name, c.namespace+"/") {
			continue
		}
		if err := c.Registry().SetStatus(c.ctx, operator().Name, name, "", "deprecated", "its definition is gone"); err != nil {
			return err
		}
		c.say("deprecated %s, whose file is gone", name)
	}
	c.say("Found %d definitions, and proposed %d. omni review shows what waits.", len(c.seen), c.proposed)
	if c.failures > 0 {
		return errReported
	}
	return nil
}
