package audit

import (
	"context"
	"encoding/json"
	"maps"
	"strings"
	"sync"
	"time"

	"omnimcp/omni/internal/storage"
)

// A peer is another process that has reported calls under way.
type peer struct {
	report
	// orphans holds its open intents by id, once it has fallen silent.
	orphans map[string]storage.Message
}

// watchWriters keeps our report current, and closes the intents of processes
// that have died or stopped.
func (l *Log) watchWriters() {
	l.work.Go(func() { l.every(beat, func() { l.writer.report(l.closing, false) }) })

	var mu sync.Mutex
	peers, watching := map[string]*peer{}, false
	note := func(prefix string, value []byte) {
		mu.Lock()
		defer mu.Unlock()
		if p := new(peer); prefix != l.prefix && json.Unmarshal(value, &p.report) == nil {
			peers[prefix] = p
		} else {
			delete(peers, prefix)
		}
	}
	l.every(beat/2, func() {
		watching = watching || l.writer.reports.Watch(l.closing, note) == nil
		mu.Lock()
		current := maps.Clone(peers)
		mu.Unlock()
		for prefix, p := range current {
			if now().Sub(p.At) < silence {
				continue
			}
			if err := l.closeOrphans(l.closing, prefix, p); err != nil {
				l.log.Debug("could not close the intents of a lost process", "error", err)
			}
		}
	})
}

func (l *Log) every(period time.Duration, do func()) {
	for {
		select {
		case <-l.closing.Done():
			return
		case <-time.After(period):
			do()
		}
	}
}

func (l *Log) closeOrphans(ctx context.Context, prefix string, p *peer) (err error) {
	if p.orphans == nil {
		if p.orphans, err = l.openIntents(ctx, prefix, p.From); err != nil {
			return err
		}
	}
	for id, intent := range p.orphans {
		e, err := lostCall(intent)
		if err == nil && time.Now().Before(e.Deadline) {
			continue
		}
		if e.Deadline = (time.Time{}); err == nil {
			subject := "call." + Allow + strings.TrimPrefix(intent.Subject, "intent")
			if err := l.store(ctx, pending{Message: storage.Message{Subject: subject, ID: id, Data: e.encode()}, after: intent.Seq, tried: true}); err != nil {
				return err
			}
		}
		delete(p.orphans, id)
	}
	if len(p.orphans) > 0 {
		return nil
	}
	return l.withdraw(ctx, prefix, p.report)
}

// withdraw removes a report, unless its process has woken up and renewed it.
func (l *Log) withdraw(ctx context.Context, prefix string, seen report) error {
	var current report
	data, _, err := l.writer.reports.Get(ctx, prefix)
	if err != nil || json.Unmarshal(data, &current) != nil || !current.At.Equal(seen.At) {
		return err
	}
	return l.writer.reports.Delete(ctx, prefix)
}

func (l *Log) openIntents(ctx context.Context, prefix string, from uint64) (map[string]storage.Message, error) {
	open := map[string]storage.Message{}
	for m, err := range l.stream.Read(ctx, storage.Query{Subjects: []string{"intent.>", "call." + Allow + ".>"}, From: max(from, 1)}) {
		if err != nil {
			return nil, err
		}
		if id, isIntent := strings.CutPrefix(m.ID, intentMark); isIntent && strings.HasPrefix(id, prefix) {
			open[id] = m
		} else {
			delete(open, id)
		}
	}
	return open, nil
}

// lostCall makes the call event of an intent that has none.
func lostCall(intent storage.Message) (Event, error) {
	var e Event
	err := json.Unmarshal(intent.Data, &e)
	e.Outcome, e.IntentSeq = Unknown, intent.Seq
	return e, err
}
