package wire

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func (s *Session) sending(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		switch method {
		case rawMethod:
			_, err := next(ctx, exchangeFrom(ctx).Method, req)
			return (*mcp.ResultBase)(nil), err
		case "server/discover":
			return s.probe(ctx, func(ctx context.Context) (mcp.Result, error) { return next(ctx, method, req) })
		case "subscriptions/listen":
			return nil, s.keepSubscribed(ctx, func() error { _, err := next(ctx, method, req); return err })
		}
		return next(ctx, method, req)
	}
}

// probe bounds the era probe, which some legacy servers meet with silence.
func (s *Session) probe(ctx context.Context, send func(context.Context) (mcp.Result, error)) (mcp.Result, error) {
	if s.cfg.ProbeTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.cfg.ProbeTimeout)
		defer cancel()
	}
	result, err := send(ctx)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		s.probeErr = ErrProbeUnanswered
	case errors.Is(plain(err), ErrLost):
		s.probeErr = ErrProbeFatal
	case turnedAway(err):
		s.probeRefusal = err
	}
	return result, err
}

// turnedAway reports a failure over HTTP that says nothing of the server's era,
// such as a missing login.
func turnedAway(err error) bool {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return slices.Contains([]int{401, 403, 429, 502, 503, 504}, status.Code)
	}
	return errors.As(err, new(rejected))
}

// keepSubscribed reopens a modern server's change feed, which the SDK opens once.
func (s *Session) keepSubscribed(ctx context.Context, listen func() error) error {
	const firstDelay, maxDelay = 250 * time.Millisecond, time.Minute
	for delay := firstDelay; ; delay = min(2*delay, maxDelay) {
		began := time.Now()
		_ = listen() // however it ended, try again
		s.subscribed.Store(false)
		s.attempted()
		if time.Since(began) > maxDelay/2 {
			delay = firstDelay
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(delay + rand.N(delay)):
		}
	}
}

// awaitSubscription keeps a change from slipping in between the first list and
// the opening of the feed.
func (s *Session) awaitSubscription(ctx context.Context) {
	if !s.Modern() || !s.declaresChanges() {
		return
	}
	defer s.attempted()
	select {
	case <-s.subscriptions:
	case <-time.After(time.Second):
	case <-ctx.Done():
	}
}

func (s *Session) receiving(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		switch method {
		case Elicit, Sample, ListRoots:
			key, _ := req.GetParams().GetMeta()["ticket"].(string)
			return s.answer(ctx, key)
		case "notifications/subscriptions/acknowledged":
			s.subscribed.Store(true)
			select {
			case <-s.subscriptions:
				s.cfg.OnListChanged() // notices may have been missed in the gap
			default:
				s.attempted()
			}
		}
		return next(ctx, method, req)
	}
}

func (s *Session) answer(ctx context.Context, key string) (mcp.Result, error) {
	q, ok := s.tap.ticket(key)
	if !ok {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "too many questions are waiting for answers"}
	}
	defer s.tap.redeem(key)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.closing, cancel)()

	answer := s.cfg.Answer
	if q.from != nil && q.from.Answer != nil {
		answer = q.from.Answer
	}
	raw, err := answer(ctx, q.Question)
	if err != nil {
		return nil, err
	}
	return &rawResult{raw: raw}, nil
}

type rawResult struct {
	mcp.ResultBase
	raw json.RawMessage
}

func (r *rawResult) MarshalJSON() ([]byte, error) { return r.raw, nil }
