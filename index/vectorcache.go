package index

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
)

const (
	// maxCacheBytes is where a cache starts afresh, to shed texts that are gone.
	maxCacheBytes  = 512 << 20
	maxVectorWidth = 1 << 14
)

// A vectorCache is a file of one model's vectors, to which any process appends.
// It can always be rebuilt, so a fault costs only time. The empty one keeps nothing.
type vectorCache string

type textKey [16]byte

// A cacheHeader precedes each vector.
type cacheHeader struct {
	Key             textKey
	Width, Checksum uint32
}

func keyOf(text string) textKey {
	sum := sha256.Sum256([]byte(text))
	return textKey(sum[:])
}

func newVectorCache(dir, model string) vectorCache {
	if dir == "" {
		return ""
	}
	return vectorCache(filepath.Join(dir, fmt.Sprintf("%x.v1", keyOf(model))))
}

// read passes on each vector that is wanted.
func (c vectorCache) read(wanted func(textKey) bool, found func(textKey, []float32)) {
	file, err := os.Open(string(c))
	if err != nil {
		return
	}
	size, err := readVectors(bufio.NewReaderSize(file, 64<<10), wanted, found)
	_ = file.Close() // it was only read
	if !errors.Is(err, io.EOF) || size > maxCacheBytes {
		_ = os.Remove(string(c))
	}
}

func readVectors(r io.Reader, wanted func(textKey) bool, found func(textKey, []float32)) (size int, err error) {
	var data []byte
	for {
		var h cacheHeader
		if err := binary.Read(r, binary.LittleEndian, &h); err != nil {
			return size, err
		}
		data = append(data[:0], make([]byte, 4*min(h.Width, maxVectorWidth))...)
		if _, err := io.ReadFull(r, data); err != nil || h.Width == 0 || crc32.ChecksumIEEE(data) != h.Checksum {
			return size, errors.New("the cache is damaged")
		}
		if size += len(data); wanted(h.Key) {
			vector := make([]float32, len(data)/4)
			_, _ = binary.Decode(data, binary.LittleEndian, vector) // the sizes match
			found(h.Key, vector)
		}
	}
}

// add appends with one write, which other processes' writes cannot split.
func (c vectorCache) add(keys []textKey, vectors [][]float32) error {
	if c == "" {
		return nil
	}
	var records []byte
	for i, vector := range vectors {
		data, _ := binary.Append(nil, binary.LittleEndian, vector) // the sizes are fixed
		records, _ = binary.Append(records, binary.LittleEndian, cacheHeader{keys[i], uint32(len(vector)), crc32.ChecksumIEEE(data)})
		records = append(records, data...)
	}
	if err := os.MkdirAll(filepath.Dir(string(c)), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(string(c), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(records)
	return errors.Join(err, file.Close())
}
