package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"
)

// abandonedFor is how long a server is assumed to go on with a cancelled call.
const abandonedFor = 30 * time.Second

// A tap reads every message from a server before the SDK does. It keeps the
// bytes of results and questions, and leaves the SDK a stub to match up.
type tap struct {
	limit   int
	onNoise func([]byte)

	mu        sync.Mutex
	serial    int64
	closed    bool
	open      map[int64]*Exchange // by serial, which is also the progress token
	byID      map[int64]*Exchange
	abandoned map[string]time.Time // by owner
	tickets   map[string]ticket
}

// A ticket holds a question while its stub passes through the SDK.
type ticket struct {
	Question
	from *Exchange // nil if no one call can be named
}

func newTap(limit int, onNoise func([]byte)) *tap {
	return &tap{
		limit:     limit,
		onNoise:   onNoise,
		open:      map[int64]*Exchange{},
		byID:      map[int64]*Exchange{},
		abandoned: map[string]time.Time{},
		tickets:   map[string]ticket{},
	}
}

// begin registers x, unless the tap is closed.
func (t *tap) begin(x *Exchange) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed {
		t.serial++
		x.serial = t.serial
		t.open[x.serial] = x
	}
	return !t.closed
}

// claim records the id that the SDK gave to x.
func (t *tap) claim(x *Exchange, id int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	x.id = id
	t.byID[id] = x
}

// end forgets x and returns its outcome, if it has one.
func (t *tap) end(x *Exchange) (*Result, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.open, x.serial)
	delete(t.byID, x.id)
	if x.Owner != "" && x.Sent() && !x.answered.Load() {
		t.forgetAbandoned()
		t.abandoned[x.Owner] = time.Now()
	}
	return x.result, x.err
}

func (t *tap) forgetAbandoned() {
	maps.DeleteFunc(t.abandoned, func(_ string, at time.Time) bool { return time.Since(at) > abandonedFor })
}

// close cancels the open exchanges and refuses new ones.
func (t *tap) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	for _, x := range t.open {
		x.cancel(ErrLost)
	}
}

// sift returns what the SDK should see of a message, or nil for nothing. stream
// is the exchange on whose own HTTP response the message came, if any.
func (t *tap) sift(data []byte, stream *Exchange) []byte {
	data = bytes.TrimPrefix(data, []byte("\xef\xbb\xbf"))
	m, err := scan(data)
	switch {
	case err != nil:
		return t.unreadable(data, nil, fmt.Errorf("the server's answer is not valid JSON-RPC: %w", err))
	case m.method == "notifications/progress":
		t.progress(m.params)
		return nil
	case m.method == "notifications/message":
		return nil // a server's log is not ours to keep
	case m.id != nil && (m.method == Elicit || m.method == Sample || m.method == ListRoots):
		return t.question(m, stream)
	case m.method != "":
		return data
	}

	id, ok := number(m.id)
	if m.err != nil {
		m.result, err = nil, parseError(m.err)
	} else if m.result == nil {
		err = errors.New("the server's answer has no result object")
	}
	if stub := t.settle(id, stream, m.result, err); stub != nil || !ok {
		return stub
	}
	return data // the SDK's own request
}

// oversized is sift for a message of which only the edges were kept.
func (t *tap) oversized(edges []byte, stream *Exchange) []byte {
	return t.unreadable(edges, stream, t.tooLarge())
}

func (t *tap) tooLarge() error {
	return fmt.Errorf("%w: a message from the server is over the limit of %d bytes", ErrTooLarge, t.limit)
}

// unreadable fails the call that data answers, which would otherwise wait for
// its timeout. Anything else is noise.
func (t *tap) unreadable(data []byte, stream *Exchange, err error) []byte {
	id, _ := responseID(data)
	stub := t.settle(id, stream, nil, err)
	if stub == nil && len(bytes.TrimSpace(data)) > 0 {
		t.onNoise(data)
	}
	return stub
}

// settle gives an exchange its outcome and returns the stub that wakes it. An
// answer without an id (0) belongs to the stream's exchange.
func (t *tap) settle(id int64, stream *Exchange, result *Result, err error) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	if id == 0 && stream != nil {
		id = stream.id
	}
	x := t.byID[id]
	if x == nil {
		return nil
	}
	if !x.answered.Swap(true) {
		x.result, x.err = result, err
	}
	stub := append(make([]byte, 0, 64), `{"jsonrpc":"2.0","result":{},"id":`...)
	return append(strconv.AppendInt(stub, id, 10), '}')
}

func (t *tap) progress(params json.RawMessage) {
	var p struct {
		Progress
		Token json.RawMessage `json:"progressToken"`
	}
	if json.Unmarshal(params, &p) != nil {
		return
	}
	serial, _ := number(p.Token)
	t.mu.Lock()
	defer t.mu.Unlock()
	if x := t.open[serial]; x != nil && x.OnProgress != nil && !x.answered.Load() {
		x.OnProgress(p.Progress)
	}
}

// maxTickets bounds the questions that a server may have waiting for answers.
const maxTickets = 256

// question ties a question to a call now, while the order of messages still
// tells which calls were open.
func (t *tap) question(m message, from *Exchange) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	var key string // the empty ticket is refused
	if len(t.tickets) < maxTickets {
		if from == nil {
			from = t.soleAsker()
		}
		if from != nil {
			from.questions++
		}
		t.serial++
		key = strconv.FormatInt(t.serial, 10)
		t.tickets[key] = ticket{Question{m.method, m.params}, from}
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"method":%q,"params":{"_meta":{"ticket":%q}}}`, m.id, m.method, key)
}

// soleAsker picks the call for a question that names none. It returns nil unless
// everything that the server may be working on belongs to one caller.
func (t *tap) soleAsker() *Exchange {
	var best *Exchange
	for _, x := range t.byID {
		switch {
		case x.Owner == "" || x.answered.Load():
		case best != nil && x.Owner != best.Owner:
			return nil
		case best == nil || x.likelierThan(best):
			best = x
		}
	}
	t.forgetAbandoned()
	for owner := range t.abandoned {
		if best != nil && owner != best.Owner {
			return nil
		}
	}
	return best
}

// likelierThan orders one caller's calls. Any of them reaches the right person,
// so it prefers one that can carry a question now, and then the newest.
func (x *Exchange) likelierThan(other *Exchange) bool {
	if (x.Answer == nil) != (other.Answer == nil) {
		return x.Answer != nil
	}
	if x.questions != other.questions {
		return x.questions < other.questions
	}
	return x.serial > other.serial
}

func (t *tap) ticket(key string) (ticket, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	q, ok := t.tickets[key]
	return q, ok
}

func (t *tap) redeem(key string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if x := t.tickets[key].from; x != nil {
		x.questions--
	}
	delete(t.tickets, key)
}
