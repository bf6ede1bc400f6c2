package config

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func mustParse(t *testing.T, name, text string) *Config {
	t.Helper()
	cfg, err := Parse(name, []byte(text))
	require.NoError(t, err)
	return cfg
}

// complaint returns what a user is told about text, whether or not the rest loads.
func complaint(name, text string) string {
	cfg, err := Parse(name, []byte(text))
	if err != nil {
		return err.Error()
	}
	said := cfg.Warnings
	for _, server := range cfg.Servers {
		said = append(said, server.Problem)
	}
	return strings.Join(said, "")
}

func setHome(t *testing.T) string {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	for _, name := range []string{"OMNI_CONFIG", "OMNI_DATA_DIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "APPDATA", "LOCALAPPDATA"} {
		t.Setenv(name, "")
	}
	return home
}

const sampleYAML = `# trips
mcpServers:
  trips:
    url: https://trips.internal/mcp
    headers: {Authorization: "Bearer ${TRIPS_TOKEN}"}
    description: Café trips
    timeout: 30s
    policy:
      tier: tier-1
      eval_score: 0.92
      allowed_tools: [get_rider, "search_*"]
      parameter_overrides: {search_trips: {id: 9007199254740993, region: in-south}}
      rate_limit: 60/m
`

const sampleJSON = `// trips
{
	"servers": {"trips": {
		"url": "https:\/\/trips.internal/mcp", /* remote */
		"headers": {"Authorization": "Bearer ${env:TRIPS_TOKEN}",},
		"description": "Caf\u00e9 trips", "timeout": "30s",
		"policy": {"tier": 1, "eval_score": "0.92", "allowed_tools": ["get_rider", "search_*",], "rate_limit": "60/m",
			"parameter_overrides": {"search_trips": {"region": "in-south", "id": 9007199254740993}}},
	}},
} // the end`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Setenv("TRIPS_TOKEN", "t0ken")
	want := Server{URL: "https://trips.internal/mcp", Headers: map[string]string{"Authorization": "Bearer t0ken"}, Description: "Café trips", Timeout: 30 * time.Second}
	want.Policy.Tier, want.Policy.EvalScore, want.Policy.RateLimit = 1, 0.92, Rate{60, time.Minute}
	want.Policy.AllowedTools = []string{"get_rider", "search_*"}
	want.Policy.ParameterOverrides = map[string]json.RawMessage{"search_trips": json.RawMessage(`{"id":9007199254740993,"region":"in-south"}`)}

	utf16 := func(order unicode.Endianness, text string) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		return encoded
	}
	for _, file := range [][2]string{{"a.yaml", sampleYAML}, {"a.json", sampleJSON}, {"pasted.yaml", sampleJSON}} {
		name, text := file[0], file[1]
		for form, saved := range map[string]string{
			"clean": text, "BOM": "\ufeff" + text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"),
			"UTF-16LE": utf16(unicode.LittleEndian, text), "UTF-16BE": utf16(unicode.BigEndian, text),
		} {
			assert.Equal(t, map[string]Server{"trips": want}, mustParse(t, name, saved).Servers, "%s, %s", name, form)
		}
	}
}

func TestFatalFaultsNameTheLineAndTheFix(t *testing.T) {
	for text, want := range map[string]string{
		"mcpservers: {}": `c.yaml, line 1: unknown key "mcpservers"; did you mean "mcpServers"?`,
		"mcpServers:\n  a:\n    command: x\n    policy:\n      denied_tool: [b]": `line 5: mcpServers.a.policy: unknown key "denied_tool"; did you mean "denied_tools"?`,
		"mcpServers:\n  a:\n    allowed_tools: [b]":                              `line 3: mcpServers.a: unknown key "allowed_tools"; did you mean "allowed_tools", under "policy"?`,
		"mcpServers:\n  a:\n    url: ${UNSET_HERE}\n    zzzzzz: 1":               `line 4: mcpServers.a: unknown key "zzzzzz"; the nearest known key is`,
		"mcpServers:\n  a: {disabled: true, excludeTool: [b]}":                   `did you mean "excludeTools"?`,
		"defaults: {}\ndefaults: {}":                                             `line 2: the key "defaults" is already set on line 1`,
		"{\"defaults\": {},\n\"defaults\": {}}":                                  `line 2: the key "defaults" is already set on line 1`,
		"servers: {a: {command: x}}\nmcpServers: {a: {command: y}}":              "this name is also used on line",
		"mcpServers: {}\n---\ndefaults: {}":                                      "line 2: a second YAML document",
		"defaults:\n  policy:\n    allowed_tools:\n":                             "line 3: defaults.policy.allowed_tools: the value is missing: write one ([] for none)",
		"defaults:\n  policy:\n    denied_tools: a, b":                           "line 3: defaults.policy.denied_tools: expected a list",
		"defaults:\n  policy:\n    denied_tools: [*]":                            "invalid YAML",
		"defaults:\n  policy:\n    denied_tools:\n      - *_all":                 "line 4: invalid YAML: put quotes around a value that starts with *",
		"defaults:\n  policy:\n    read_only:":                                   "line 3: defaults.policy.read_only: the value is missing",
		"defaults:\n  policy:\n    rate_limit:":                                  "line 3: defaults.policy.rate_limit: the value is missing",
		"defaults:\n  policy:\n    parameter_overrides: {t: {zip: 01234}}":       "line 3: defaults.policy.parameter_overrides.t: a number such as 0123",
		"callers:\n  bot:\n    servers:\n":                                       "line 3: callers.bot.servers: the value is missing",
		"callers:\n":                                                             "line 1: callers: the value is missing",
		"callers:\n  bot: {kind: robot}":                                         "line 2: callers.bot.kind: expected one of human, service, agent",
		"callers:\n  bot:\n    token: ${UNSET_HERE}":                             "line 3: callers.bot.token: the variable UNSET_HERE is unset or empty",
		"defaults:\n  timeout: 30":                                               "line 2: defaults.timeout: expected a duration with its unit",
		"results:\n  max_bytes: -1":                                              "line 2: results.max_bytes: expected a size",
		"defaults:\n\ttimeout: 3s":                                               "line 2: invalid YAML",
		"a: b\nc: caf\xe9":                                                       "line 2: this is not UTF-8",
		"{\"mcpServers\": {\n\"a\": {}\n\"b\": {}}}":                             "line 3: invalid JSON at column 1",
		"- a":         "line 1: expected keys and values",
		"a: &a [*a]":  "nested more than 64 deep",
		"mcp: {a: b}": `unknown key "mcp"`,
	} {
		_, err := Parse("c.yaml", []byte(text))
		assert.ErrorContains(t, err, want, text)
	}
}

func TestOneBadServerLeavesTheRest(t *testing.T) {
	for entry, want := range map[string]string{
		`{}`:                         "give it a command or a url",
		`{url: "${UNSET_HERE}"}`:     "line 3: mcpServers.bad.url: the variable UNSET_HERE is unset or empty",
		`{url: example.com/mcp}`:     "starts with https://",
		`{command: x, args: -y foo}`: "mcpServers.bad.args: expected a list",
		`{command: x, policy: {allowed_tools: }}`:                       "the value is missing",
		`{command: x, includeTools: null}`:                              "the value is missing",
		`{command: x, policy: {rate_limit: lots}}`:                      "is not a rate",
		`{command: x, sandboxEnabled: true}`:                            "cannot honour sandboxEnabled",
		`{command: x, envFile: none.env}`:                               "none.env",
		`{command: x, args: ["${input:api-key}"]}`:                      "set OMNI_INPUT_API_KEY",
		`{command: x, args: ["${workspaceFolder}"]}`:                    "set OMNI_WORKSPACE",
		`{command: x, args: ["${A"]}`:                                   "not closed",
		`{command: x, includeTools: [a], policy: {allowed_tools: [b]}}`: "allowed_tools is set twice",
	} {
		cfg := mustParse(t, "c.yaml", "mcpServers:\n  good: {command: x}\n  bad: "+entry)
		assert.Contains(t, cfg.Servers["bad"].Problem, want, entry)
		assert.Equal(t, Server{Command: "x"}, cfg.Servers["good"])
	}
}

func TestEmptyAllowListsStayEmpty(t *testing.T) {
	cfg := mustParse(t, "c.yaml", `
mcpServers: {none: {command: x, policy: {allowed_tools: []}}, client: {command: x, includeTools: []}, all: {command: x}}
callers: {bot: {servers: {}}}`)
	assert.Equal(t, []string{}, cfg.Servers["none"].Policy.AllowedTools)
	assert.Equal(t, []string{}, cfg.Servers["client"].Policy.AllowedTools)
	assert.Nil(t, cfg.Servers["all"].Policy.AllowedTools)
	assert.Equal(t, map[string]Rules{}, cfg.Callers["bot"].Servers)
}

func TestMessagesHoldNoSecret(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("bad.env", []byte("KEY=\"hunter2\n"), 0o600))
	for _, text := range []string{
		`{"mcpServers": {"a": {"env": {"KEY": hunter2}}}}`,
		`{"mcpServers": {"a": {"env": {"KEY": "hunter2\q"}}}}`,
		`mcpServers: {a: {command: x, env: {KEY=hunter2}}}`,
		`mcpServers: {a: {command: x, headers: {Authorization:hunter2}}}`,
		`mcpServers: {a: {command: x, env: KEY=hunter2}}`,
		`mcpServers: {a: {command: x, envFile: bad.env}}`,
		`mcpServers: {a: {command: x, env: {KEY: "ab${hunter2!}"}}}`,
		`mcpServers: {a: {url: "postgres://me:hunter2@db"}}`,
		`mcpServers: {a: {command: x, policy: {rate_limit: "${SECRET}"}}}`,
		`callers: {bot: {token:hunter2}}`,
		"callers:\n  bot:\n    token: *hunter2",
		"callers:\n  bot:\n    token: !hunter2",
		`defaults: {timeout: hunter2}`,
	} {
		said := complaint("c.yaml", text)
		assert.Contains(t, said, "line ", text)
		assert.NotContains(t, said, "hunter2", text)
	}
}

func TestScalarsKeepTheirSpelling(t *testing.T) {
	t.Setenv("LIMIT", "7")
	cfg := mustParse(t, "c.yaml", `
results: {ttl: 1.5d, max_bytes: 64 MiB}
mcpServers:
  a: &common
    command: x
    args: [8080, 0123, 1.10, no, true, 2025-06-18]
    max_in_flight: ${LIMIT}
    keep_running: yes
    policy:
      parameter_overrides: {t: {big: 123456789012345678901234567890, fine: 0.10000000000000000001, day: 2025-06-18, none: null, n: "${LIMIT}"}}
  b: {<<: *common, command: y}`)
	a := cfg.Servers["a"]
	assert.Equal(t, []string{"8080", "0123", "1.10", "no", "true", "2025-06-18"}, a.Args)
	assert.Equal(t, 7, a.MaxInFlight)
	assert.True(t, a.KeepRunning)
	const pins = `{"big":123456789012345678901234567890,"day":"2025-06-18","fine":0.10000000000000000001,"n":"7","none":null}`
	assert.Equal(t, []byte(pins), []byte(a.Policy.ParameterOverrides["t"])) //nolint:testifylint // JSONEq would round the numbers.
	assert.Equal(t, Results{TTL: 36 * time.Hour, MaxBytes: 64 << 20}, cfg.Results)
	a.Command = "y"
	assert.Equal(t, a, cfg.Servers["b"])
}

func TestReferences(t *testing.T) {
	home := setHome(t)
	require.NoError(t, os.WriteFile(filepath.Join(home, "token"), []byte("from-file\n"), 0o600))
	t.Setenv("A", "a")
	t.Setenv("EMPTY", "")
	t.Setenv("TRICKY", "${A}")
	t.Setenv("OMNI_INPUT_API_KEY", "typed")
	project := filepath.Join(home, "app")
	for text, want := range map[string]string{
		"${A}-${env:A}": "a-a", "${EMPTY:-d}": "d", "${EMPTY:-}": "", "${A:-d}": "a", "${EMPTY:-${A}}": "a",
		"$${A}": "${A}", "$A pa$$word": "$A pa$$word", "${TRICKY}": "${A}", "${file:~/token}": "from-file",
		"${input:api-key}": "typed", "${userHome}": home, "${workspaceFolder}": project, "${workspaceFolderBasename}": "app",
	} {
		got, err := locate(filepath.Join(project, ".vscode", "mcp.json")).expand(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestPathsStartFromTheFile(t *testing.T) {
	home, dir := setHome(t), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, ".env"), []byte("\ufeffA=file\r\nexport B='file'\r\n"), 0o600))
	servers := mustParse(t, filepath.Join(dir, "c.yaml"), `
mcpServers:
  a: {command: ./bin/a, args: ["~", ~x], roots: [notes], envFile: .env, env: {A: own}}
  b: {command: bin/b, cwd: ~/work}
  far: {command: ssh, args: [host, ~/server]}`).Servers
	assert.Equal(t, Server{
		Command: filepath.Join(dir, "bin", "a"), Args: []string{home, "~x"},
		Roots: []string{filepath.Join(dir, "notes")}, Env: map[string]string{"A": "own", "B": "file"},
	}, servers["a"])
	assert.Equal(t, filepath.Join(home, "work", "bin", "b"), servers["b"].Command)
	assert.Equal(t, []string{"host", "~/server"}, servers["far"].Args)
}

func TestLoadFindsTheFile(t *testing.T) {
	home := setHome(t)
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("config.yaml", []byte("mcpServers: {here: {command: x}}"), 0o600))

	cfg, err := Load("")
	require.NoError(t, err)
	assert.Equal(t, &Config{Path: filepath.Join(home, ".config", "omni", "config.yaml")}, cfg)

	t.Setenv("OMNI_CONFIG", "config.yaml")
	cfg, err = Load("")
	require.NoError(t, err)
	assert.Contains(t, cfg.Servers, "here")

	t.Setenv("OMNI_CONFIG", "missing.yaml")
	_, err = Load("")
	require.ErrorIs(t, err, os.ErrNotExist)

	dir, err := DataDir("")
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(home, ".local", "state", "omni"), dir)
}

func TestAShortTokenGetsAWarningThatHidesIt(t *testing.T) {
	said := complaint("c.yaml", "callers: {weak: {token: hunter2}, strong: {token: 0123456789abcdef}, none: {}}")
	assert.Equal(t, "callers.weak.token is under 16 characters, and could be guessed; omni token makes a strong one", said)
}

func TestOversizedInputIsRefused(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := '1'; i <= '9'; i++ {
		bomb += "a" + string(i) + ": &a" + string(i) + " [" + strings.Repeat("*a"+string(i-1)+", ", 8) + "]\n"
	}
	assert.Contains(t, complaint("c.yaml", bomb), "more than 1048576 values")
	assert.Contains(t, complaint("c.json", strings.Repeat("[", 1<<20)), "lists and objects")
	_, err := Parse("c.yaml", bytes.Repeat([]byte(" "), maxFileBytes+1))
	assert.ErrorContains(t, err, "32 MiB")
}

func TestParsePolicyIsStrictAndLiteral(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	policy, err := ParsePolicy([]byte(`{"tier": 2, "owner": "${SECRET}", "parameter_overrides": {"t": {"a": "${SECRET}"}}}`))
	require.NoError(t, err)
	assert.Equal(t, "${SECRET}", policy.Owner)
	assert.JSONEq(t, `{"a": "${SECRET}"}`, string(policy.ParameterOverrides["t"]))

	for _, text := range []string{`{"denied_tool": []}`, `{"allowed_tools": null}`, `{"tier": 1, "tier": 2}`, `[]`, ``} {
		_, err = ParsePolicy([]byte(text))
		assert.Error(t, err, text)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sampleYAML)
	f.Add(sampleJSON)
	f.Add("mcp: {allowed: [a]}\nmcpServers: {a: &a {command: $A, env_vars: [B], tools: {t: {approval_mode: prompt}}, auth: {scopes: a b}}, b: {<<: *a, timeout: 5}}")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "file") {
			t.Skip("it could name a file to read")
		}
		_, _ = ParsePolicy([]byte(text))
		for _, name := range []string{"c.yaml", ".gemini/settings.json"} {
			_, translateErr := Translate(name, []byte(text))
			if cfg, err := Parse(name, []byte(text)); err == nil {
				require.NoError(t, translateErr)
				require.NotContains(t, cfg.Servers, "omni")
			}
		}
	})
}
