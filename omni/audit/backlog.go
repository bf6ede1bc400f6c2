package audit

import (
	"cmp"
	"context"
	"errors"
	"time"

	"omnimcp/omni/internal/storage"
)

const (
	// maxBacklog bounds the events that wait for NATS to come back.
	maxBacklog = 10_000
	// closePatience is how long Close goes on trying to store them.
	closePatience = 2 * time.Second
)

// A pending message has yet to be stored.
type pending struct {
	storage.Message
	// after is a place in the stream before any copy of it, and began is such a
	// time by our own clock, if we know one.
	after uint64
	began time.Time
	// tried is set once a copy may exist.
	tried bool
}

// needsLookup reports whether a copy may exist that is too old for NATS to
// recognise. Half of the window is left for the write itself.
func (p pending) needsLookup() bool {
	return p.tried && now().Sub(p.began) > storage.DuplicateWindow/2
}

func (l *Log) enqueue(queue chan pending, p pending) {
	select {
	case queue <- p:
	default:
		l.writer.lose(p.ID)
		l.log.Error("an audit event was dropped, because NATS has been away for too long", "subject", p.Subject, "id", p.ID)
	}
}

// store appends p, unless the stream has its id already.
func (l *Log) store(ctx context.Context, p pending) (err error) {
	defer func() { l.away.Store(errors.Is(err, storage.ErrUnavailable)) }()
	if p.needsLookup() {
		for m, err := range l.stream.Read(ctx, storage.Query{Subjects: []string{p.Subject}, From: max(p.after, 1), HeadersOnly: true}) {
			if err != nil {
				return err
			}
			if m.ID == p.ID {
				l.writer.end(p.ID)
				return nil
			}
		}
	}
	seq, _, err := l.stream.Append(ctx, p.Message)
	if err == nil {
		l.writer.saw(seq)
		l.writer.end(p.ID)
	}
	return err
}

func (l *Log) drain(queue chan pending) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	context.AfterFunc(l.closing, func() { time.AfterFunc(closePatience, cancel) })
	for {
		var p pending
		select {
		case p = <-queue:
		case <-l.closing.Done():
			if len(queue) == 0 {
				return
			}
			p = <-queue
		}
		p.after = cmp.Or(p.after, l.writer.position())
		err := l.store(ctx, p)
		for p.tried = true; errors.Is(err, storage.ErrUnavailable) && ctx.Err() == nil; err = l.store(ctx, p) {
			time.Sleep(100 * time.Millisecond)
		}
		if ctx.Err() != nil {
			l.log.Warn("some audit events were not stored, because NATS is away", "count", 1+len(queue))
			return
		} else if err != nil {
			l.writer.lose(p.ID)
			l.log.Error("an audit event was not stored", "id", p.ID, "error", err)
		}
	}
}
