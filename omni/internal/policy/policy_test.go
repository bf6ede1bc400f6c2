package policy

import (
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"omnimcp/omni/config"
)

func stackOf(t *testing.T, layers ...config.Rules) (stack Stack) {
	for _, rules := range layers {
		layer, err := Compile("test", Server, rules)
		require.NoError(t, err)
		stack = append(stack, layer)
	}
	return stack
}

func TestLayersOnlyNarrow(t *testing.T) {
	stack := stackOf(t, config.Rules{AllowedTools: []string{"get_*"}, DeniedTools: []string{"*_key"}}, config.Rules{}, config.Rules{AllowedTools: []string{"get_*", "put"}})
	assert.Empty(t, stack.Forbids("get_user", ""))
	assert.NotEmpty(t, stack.Forbids("get_key", ""))
	assert.NotEmpty(t, stack.Forbids("put", ""))
	assert.True(t, stackOf(t, config.Rules{AllowedTools: []string{}}).ForbidsAll())
}

func TestARateLimitCountsEachCallerAndGivesTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		terms, err := stackOf(t, config.Rules{Limits: config.Limits{RateLimit: config.Rate{Calls: 2, Per: time.Minute}}}).Terms("t")
		require.NoError(t, err)
		var limiter Limiter
		wait := func(caller string) time.Duration { _, wait := limiter.Take(terms.Rates, caller, "s", "t"); return wait }
		assert.Equal(t, []time.Duration{0, 0, 30 * time.Second, 0}, []time.Duration{wait("a"), wait("a"), wait("a"), wait("b")})
		time.Sleep(30 * time.Second)
		assert.Zero(t, wait("a"))
	})
}

func FuzzMatch(f *testing.F) {
	f.Add("a*b*a", "aba")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		if utf8.ValidString(pattern+" "+name) && len(pattern) < 200 {
			oracle := regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `$`)
			require.Equal(t, oracle.MatchString(name), Match(pattern, name))
		}
	})
}
