package bert

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"github.com/blevesearch/mmap-go"
)

const (
	floatBytes        = 4
	headerLengthBytes = 8
)

// A tensorFile is a safetensors file: the length of a JSON header, the header,
// then the tensors' bytes.
type tensorFile struct {
	data    mmap.MMap
	body    []byte
	entries map[string]tensorEntry
	// err is the first tensor that was missing or wrong.
	err error
}

type tensorEntry struct {
	Type    string    `json:"dtype"`
	Shape   []int     `json:"shape"`
	Offsets [2]uint64 `json:"data_offsets"`
}

func openTensors(path string) (*tensorFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := mmap.Map(file, mmap.RDONLY, 0)
	if err != nil {
		return nil, fmt.Errorf("mapping %s: %w", path, err)
	}
	tensors, err := parseTensors(data)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), data.Unmap())
	}
	return tensors, nil
}

func parseTensors(data []byte) (*tensorFile, error) {
	if len(data) < headerLengthBytes || binary.LittleEndian.Uint64(data) > uint64(len(data)-headerLengthBytes) {
		return nil, errors.New("not a safetensors file (a clone made without Git LFS holds only a pointer)")
	}
	end := headerLengthBytes + binary.LittleEndian.Uint64(data)
	f := &tensorFile{data: data, body: data[end:]}
	if err := json.Unmarshal(data[headerLengthBytes:end], &f.entries); err != nil {
		return nil, fmt.Errorf("reading its header: %w", err)
	}
	return f, nil
}

// tensor returns a tensor's values, or nil after setting f.err.
func (f *tensorFile) tensor(name string, shape ...int) []float32 {
	if f.err != nil {
		return nil
	}
	entry, found := f.entries[name]
	start, end := entry.Offsets[0], entry.Offsets[1]
	size := float64(floatBytes) // a float cannot wrap round, whatever the shape
	for _, length := range shape {
		size *= float64(length)
	}
	switch {
	case !found:
		f.err = fmt.Errorf("%s has no tensor %s, so it is not a BERT sentence encoder", WeightsFile, name)
	case entry.Type != "F32" || !slices.Equal(entry.Shape, shape):
		f.err = fmt.Errorf("%s holds %s as %s %v, where F32 %v is needed", WeightsFile, name, entry.Type, entry.Shape, shape)
	case start >= end || end > uint64(len(f.body)) || float64(end-start) != size:
		f.err = fmt.Errorf("%s is cut short or damaged at %s", WeightsFile, name)
	default:
		return floats(f.body[start:end])
	}
	return nil
}

// floats views little-endian bytes in place, or copies them if it cannot.
func floats(data []byte) []float32 {
	first := unsafe.Pointer(unsafe.SliceData(data))
	if uintptr(first)%floatBytes == 0 && binary.NativeEndian.Uint16([]byte{1, 0}) == 1 {
		return unsafe.Slice((*float32)(first), len(data)/floatBytes)
	}
	values := make([]float32, len(data)/floatBytes)
	_, _ = binary.Decode(data, binary.LittleEndian, values) // the sizes match
	return values
}
