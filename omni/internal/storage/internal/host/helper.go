package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	helperCommand = "nats-host"
	// linger lets a series of short commands share one helper.
	linger      = 3 * time.Second
	maxLogBytes = 1 << 20
)

// canHelp is true in programs that call RunHelper. Starting any other would
// run its main function instead.
var canHelp atomic.Bool

// RunHelper hosts NATS and exits, if this process was started for that.
func RunHelper() {
	canHelp.Store(true)
	if len(os.Args) != 3 || os.Args[1] != helperCommand {
		return
	}
	if err := help(folder(os.Args[2])); err != nil && !errors.Is(err, errTaken) {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func help(f folder) error {
	// The process that reads our stderr may be gone long before we are.
	signal.Ignore(syscall.SIGPIPE, syscall.SIGHUP)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	in, err := start(f, slog.New(slog.NewTextHandler(logFile(f.logPath()), nil)))
	if err != nil {
		return err
	}
	lastUsed := time.Now()
	in.run(ctx, func(clients int) bool {
		if clients > 0 {
			lastUsed = time.Now()
		}
		return time.Since(lastUsed) > linger
	})
	return nil
}

// logFile is a rarely written log that starts afresh when it grows large.
type logFile string

func (path logFile) Write(line []byte) (int, error) {
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if info, err := os.Stat(string(path)); err == nil && info.Size() > maxLogBytes {
		flags |= os.O_TRUNC
	}
	file, err := os.OpenFile(string(path), flags, 0o600)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.Write(line)
}

// spawnHelper starts this program as a detached host. The channel reports its
// end, with nil if it had nothing to complain of.
func spawnHelper(f folder) (<-chan error, error) {
	if !canHelp.Load() {
		return nil, errors.New("this program does not call storage.RunHelper")
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	cmd := exec.Command(self, helperCommand, string(f))
	// It outlives us, so it holds neither our working folder nor our secrets.
	cmd.Dir = filepath.VolumeName(string(f)) + string(filepath.Separator)
	cmd.Env = []string{}
	cmd.Stderr = &stderr
	cmd.SysProcAttr = detached()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	ended := make(chan error, 1)
	go func() {
		if cmd.Wait() != nil && stderr.Len() > 0 {
			complaint, _, _ := strings.Cut(stderr.String(), "\n")
			ended <- errors.New(complaint)
		}
		close(ended)
	}()
	return ended, nil
}
