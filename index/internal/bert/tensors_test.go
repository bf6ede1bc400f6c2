package bert

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzTensors(f *testing.F) {
	const header = `{"w":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]}}`
	f.Add(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+"12345678"...))
	f.Fuzz(func(t *testing.T, data []byte) {
		if file, err := parseTensors(data); err == nil {
			require.Contains(t, []int{0, 2}, len(file.tensor("w", 1, 2)))
		}
	})
}
