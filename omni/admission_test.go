package omni

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFullGatewayRefusesEveryCallerUntilACallEnds(t *testing.T) {
	var a admission
	var load *callerLoad
	var refused *failure
	for n := range 2048 {
		load, refused = a.enter(strconv.Itoa(n%8), false)
		require.Nil(t, refused, "call %d", n)
	}

	_, refused = a.enter("other", false)
	require.NotNil(t, refused)
	assert.Equal(t, codeUnavailable, refused.code)
	assert.Contains(t, refused.text, "2048")

	a.leave(load)
	_, refused = a.enter("other", false)
	assert.Nil(t, refused)
}
