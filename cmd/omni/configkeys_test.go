package main

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"omnimcp/omni/config"
)

var update = flag.Bool("update", false, "rewrite docs/config-keys.md")

func TestConfigKeysPageIsCurrent(t *testing.T) {
	const path = "../../docs/config-keys.md"
	page := configKeysPage()
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(page), 0o600))
	}
	written, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, page, string(written), "run this test with -update")
}

// configKeysPage has a table for each block of keys, in the order in which they are first met.
func configKeysPage() string {
	var page strings.Builder
	page.WriteString("# Config keys\n\n[Configuration](configuration.md) explains the file, and [Limits](limits.md) has the defaults for servers. A duration is written as `30s` or `10m`.\n")
	queue, seen := []reflect.Type{reflect.TypeFor[config.Config]()}, map[reflect.Type]bool{}
	link := func(block reflect.Type) string {
		if !seen[block] {
			queue, seen[block] = append(queue, block), true
		}
		return fmt.Sprintf("[%s](#%s)", block.Name(), strings.ToLower(block.Name()))
	}
	for ; len(queue) > 0; queue = queue[1:] {
		fmt.Fprintf(&page, "\n## %s\n\n| Key | Meaning |\n|---|---|\n", queue[0].Name())
		for field := range queue[0].Fields() {
			meaning := field.Tag.Get("doc")
			if values := field.Tag.Get("enum"); values != "" {
				meaning += " One of `" + strings.ReplaceAll(values, ",", "`, `") + "`."
			}
			if field.Anonymous {
				fmt.Fprintf(&page, "| … | Every key of %s. |\n", link(field.Type))
			} else if meaning != "" {
				if block := blockOf(field.Type); block != nil {
					meaning += " See " + link(block) + "."
				}
				fmt.Fprintf(&page, "| `%s` | %s |\n", field.Tag.Get("json"), strings.ReplaceAll(meaning, "*", `\*`))
			}
		}
	}
	return page.String()
}

// blockOf returns the struct of keys that a value holds, or nil.
func blockOf(t reflect.Type) reflect.Type {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return blockOf(t.Elem())
	case reflect.Struct:
		if t != reflect.TypeFor[config.Rate]() {
			return t
		}
	}
	return nil
}
