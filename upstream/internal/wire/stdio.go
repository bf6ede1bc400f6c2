package wire

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// OverStdio opens a session on a process's streams. When the session ends it
// calls stop, which must end both streams and may block.
func OverStdio(ctx context.Context, cfg Config, stdin io.Writer, stdout io.Reader, stop func()) (*Session, error) {
	t := newTap(cfg.MaxMessageBytes, cfg.OnNoise)
	c := &stdio{
		tap:    t,
		lines:  bufio.NewReaderSize(stdout, 32<<10),
		stop:   stop,
		writes: make(chan write),
		closed: make(chan struct{}),
	}
	go c.pump(stdin)
	return connect(ctx, cfg, t, c)
}

// stdio is a connection that, unlike the SDK's, outlives a stray or oversized
// line, and never blocks a caller on a process that has stopped reading.
type stdio struct {
	tap    *tap
	lines  *bufio.Reader
	stop   func()
	writes chan write
	closed chan struct{}
	once   sync.Once
}

type write struct {
	line []byte
	done chan error
}

func (c *stdio) Connect(context.Context) (mcp.Connection, error) { return c, nil }

func (c *stdio) SessionID() string { return "" }

func (c *stdio) Read(context.Context) (jsonrpc.Message, error) {
	for {
		line, over, err := readLine(c.lines, c.tap.limit)
		if over {
			line = c.tap.oversized(line, nil)
		} else if len(line) > 0 {
			line = c.tap.sift(line, nil)
		}
		if len(line) > 0 {
			if msg, err := jsonrpc.DecodeMessage(line); err == nil {
				return msg, nil
			}
			c.tap.onNoise(line)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (c *stdio) Write(ctx context.Context, msg jsonrpc.Message) error {
	line, err := jsonrpc.EncodeMessage(msg)
	if err != nil {
		return err
	}
	x := new(Exchange)
	if req, ok := msg.(*jsonrpc.Request); ok && req.IsCall() && exchangeFrom(ctx) != nil {
		x = exchangeFrom(ctx)
		c.tap.claim(x, req.ID.Raw().(int64))
	}

	w := write{append(line, '\n'), make(chan error, 1)}
	select {
	case c.writes <- w:
		x.sent.Store(true)
	case <-ctx.Done():
		return ctx.Err()
	case <-c.closed:
		return ErrLost
	}
	select {
	case err := <-w.done:
		if err != nil {
			x.sent.Store(false) // the line's end never arrived
			return fmt.Errorf("%w: %w", ErrLost, err)
		}
		return nil
	case <-ctx.Done():
		return ctx.Err() // the pump finishes the line, which keeps the framing whole
	}
}

func (c *stdio) pump(stdin io.Writer) {
	for {
		select {
		case w := <-c.writes:
			_, err := stdin.Write(w.line)
			w.done <- err
		case <-c.closed:
			return
		}
	}
}

func (c *stdio) Close() error {
	c.once.Do(func() {
		close(c.closed)
		go c.stop() // the SDK holds its lock while it closes us
	})
	return nil
}
