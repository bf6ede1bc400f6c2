package wire

import (
	"bytes"
	"encoding/json"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzScan(f *testing.F) {
	f.Add([]byte(`{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text"}, 2],"tools" : [ ],"x":null}}`))
	f.Add([]byte(`{"jsonrpc":"2.0","id":"a","method":"roots/list"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if out := newTap(1<<10, func([]byte) {}).sift(data, nil); out != nil {
			require.True(t, json.Valid(out), "%q", out)
		}
		if m, err := scan(data); err == nil && m.result != nil {
			require.True(t, json.Valid(m.result.Raw))
			for _, item := range m.result.Items {
				require.True(t, json.Valid(item), "%q", item)
			}
		}
	})
}

func FuzzEvents(f *testing.F) {
	f.Add([]byte("id: 1\r\nevent: message\ndata: {\"jsonrpc\":\"2.0\",\ndata: \"method\":\"ping\"}\n\n: comment\n\ndata: x"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		out, err := io.ReadAll(&eventFilter{tap: newTap(300, func([]byte) {}), body: io.NopCloser(bytes.NewReader(stream))})
		require.NoError(t, err)
		require.True(t, len(out) == 0 || bytes.HasSuffix(out, []byte("\n\n")), "%q", out)
	})
}
