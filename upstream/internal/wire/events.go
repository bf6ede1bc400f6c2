package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"sync"
)

var eventBuffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 8<<10) }}

// An eventFilter passes on a stream of server-sent events with each message
// sifted by the tap. The SDK still sees ids and retry hints, so it can resume.
type eventFilter struct {
	tap    *tap
	stream *Exchange
	body   io.ReadCloser
	done   func()

	lines *bufio.Reader
	out   []byte
	err   error
}

func (f *eventFilter) Read(p []byte) (int, error) {
	for len(f.out) == 0 && f.err == nil {
		if f.lines == nil {
			f.lines = eventBuffers.Get().(*bufio.Reader)
			f.lines.Reset(f.body)
		}
		if f.out, f.err = f.next(); f.err != nil {
			f.lines.Reset(nil)
			eventBuffers.Put(f.lines)
		}
	}
	if len(f.out) == 0 {
		return 0, f.err
	}
	n := copy(p, f.out)
	f.out = f.out[n:]
	return n, nil
}

func (f *eventFilter) Close() error {
	defer f.done()
	return f.body.Close()
}

// An event is one block of an event stream.
type event struct {
	name, id, retry, data []byte
	over                  bool
}

// next reads one event and returns what the SDK should see of it.
func (f *eventFilter) next() ([]byte, error) {
	var e event
	for {
		line, over, err := readLine(f.lines, f.tap.limit+len("data: "))
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err // half an event is none; the stream may yet be resumed
		}
		e.add(line, over, f.tap.limit)
		if err != nil && !e.complete() {
			return nil, err
		}
		if len(line) == 0 || err != nil {
			return f.render(e), err
		}
	}
}

func (e *event) add(line []byte, over bool, limit int) {
	field, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch string(field) {
	case "event":
		e.name = value
	case "id":
		e.id = value
	case "retry":
		e.retry = value
	case "data":
		if e.data != nil {
			value = append(append(e.data, '\n'), value...)
		}
		e.data = value
		if e.over = e.over || over || len(value) > limit; e.over {
			e.data = edges(value)
		}
	}
}

// complete reports whether an event that the stream's end cut short of its blank
// line still holds a whole message, as it does from some servers.
func (e *event) complete() bool {
	if e.over || len(e.data) == 0 {
		return true
	}
	_, err := scan(e.data)
	return err == nil
}

func (f *eventFilter) render(e event) (out []byte) {
	switch {
	case len(e.name) > 0 && string(e.name) != "message":
	case e.over:
		e.data = f.tap.oversized(e.data, f.stream)
	case len(e.data) > 0:
		e.data = f.tap.sift(e.data, f.stream)
	}
	out = appendField(out, "event: ", e.name)
	out = appendField(out, "id: ", e.id)
	out = appendField(out, "retry: ", e.retry)
	out = appendField(out, "data: ", e.data)
	if out == nil {
		return nil
	}
	return append(out, '\n')
}

func appendField(out []byte, prefix string, value []byte) []byte {
	if len(value) == 0 {
		return out
	}
	for line := range bytes.SplitSeq(value, []byte("\n")) {
		out = append(append(append(out, prefix...), line...), '\n')
	}
	return out
}
