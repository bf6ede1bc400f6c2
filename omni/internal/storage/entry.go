package storage

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A bucket is a stream that keeps one message for each subject:
//
//	key.DIGEST  the entry of a key, with its value if that is small
//	part.ID.N   a piece of a large value, written before the entry with that ID
//
// Parts share the entries' stream, rather than an object store, so that one
// quota and one TTL cover both, and the oldest values make room for new ones.
const (
	entrySubjects = "key.*"
	keyHeader     = "Omni-Key"
	partsHeader   = "Omni-Parts"
	deletedHeader = "Omni-Deleted"

	partBytes   = 512 << 10
	maxKeyBytes = 8 << 10
)

// entry is the latest word on a key. The zero value is a key never written.
type entry struct{ Message }

func entrySubject(key string) string { return fmt.Sprintf("key.%x", sha256.Sum256([]byte(key))) }

func (e entry) header(name string) string { return nats.Header(e.Header).Get(name) }

func (e entry) live() bool { return e.Seq != 0 && e.header(deletedHeader) == "" }

func (e entry) key() string {
	key, _ := url.QueryUnescape(e.header(keyHeader))
	return key
}

func (e entry) parts() int {
	n, _ := strconv.Atoi(e.header(partsHeader))
	return n
}

func (e entry) partSubject(n int) string { return "part." + e.ID + "." + strconv.Itoa(n) }

func (b *Bucket) entry(ctx context.Context, key string) (entry, error) {
	m, err := b.stream.last(ctx, entrySubject(key))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return entry{m}, err
}

// value is nil only for a deleted key.
func (b *Bucket) value(ctx context.Context, e entry) ([]byte, error) {
	if !e.live() {
		return nil, nil
	}
	value := append(make([]byte, 0, len(e.Data)+e.parts()*partBytes), e.Data...)
	for n := range e.parts() {
		part, err := b.stream.last(ctx, e.partSubject(n))
		if err != nil {
			return nil, err
		}
		value = append(value, part.Data...)
	}
	return value, nil
}

// write replaces the key's entry if accept agrees, and else returns fs.ErrExist.
func (b *Bucket) write(ctx context.Context, key string, value []byte, deleted bool, accept func(old entry) bool) error {
	e, err := b.prepare(ctx, key, value, deleted)
	if err != nil {
		return err
	}
	for {
		old, err := b.entry(ctx, key)
		switch {
		case err != nil:
			return err
		case old.ID == e.ID: // stored, though the answer was lost
			return nil
		case !accept(old):
			b.dropParts(ctx, e)
			return fs.ErrExist
		}
		nats.Header(e.Header).Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(old.Seq, 10))
		_, _, err = b.stream.Append(ctx, e.Message)
		if err == nil {
			b.dropParts(ctx, old)
		}
		if !hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence, jetstream.JSErrCodeStreamWrongLastSequenceConstant) {
			return err
		}
	}
}

// prepare makes an entry, and stores the parts of a large value.
func (b *Bucket) prepare(ctx context.Context, key string, value []byte, deleted bool) (entry, error) {
	if len(key) > maxKeyBytes {
		return entry{}, fmt.Errorf("a key of %d bytes is over the limit of %d", len(key), maxKeyBytes)
	}
	// The margin is for the subjects and headers, which count too.
	if quota := b.stream.config.MaxBytes; quota > 0 && int64(len(value)+len(value)/1000+3*len(key)+512) > quota {
		return entry{}, fmt.Errorf("a value of %d bytes does not fit the %d bytes of %s", len(value), quota, b.stream.Name())
	}
	header := nats.Header{keyHeader: {url.QueryEscape(key)}}
	e := entry{Message{Subject: entrySubject(key), ID: rand.Text(), Header: header}}
	if deleted {
		header.Set(deletedHeader, "true")
	}
	if len(value) <= partBytes {
		e.Data = value
		return e, nil
	}
	for part := range slices.Chunk(value, partBytes) {
		subject := e.partSubject(e.parts())
		header.Set(partsHeader, strconv.Itoa(e.parts()+1))
		if _, _, err := b.stream.Append(ctx, Message{Subject: subject, ID: subject, Data: part}); err != nil {
			return entry{}, err
		}
	}
	return e, nil
}

func (b *Bucket) dropParts(ctx context.Context, e entry) {
	if e.parts() == 0 {
		return
	}
	err := b.stream.do(ctx, func(ctx context.Context, stream *openStream) error {
		return stream.Purge(ctx, jetstream.WithPurgeSubject(b.stream.prefix+"part."+e.ID+".*"))
	})
	if err != nil {
		b.stream.store.log.Debug("an old value still takes up room", "stream", b.stream.Name(), "error", err)
	}
}
