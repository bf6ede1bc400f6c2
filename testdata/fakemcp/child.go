package fakemcp

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	childCommand = "fake-mcp"
	idleCommand  = "fake-idle"
	// lifetime ends a stubborn process that a failed test has left behind.
	lifetime = 5 * time.Minute
)

// Command returns the command line of a child. The test binary must call RunIfChild.
func Command(opts Options) (command string, args []string) {
	self, _ := os.Executable()
	encoded, _ := json.Marshal(opts)
	return self, []string{childCommand, string(encoded)}
}

// Entry returns a child's command line as keys of a server in Omni's config.
func Entry(opts Options) string {
	command, args := Command(opts)
	entry, _ := json.Marshal(map[string]any{"command": command, "args": args})
	return strings.Trim(string(entry), "{}")
}

// RunIfChild serves on stdio and exits, if this process was started by Command.
func RunIfChild() {
	if len(os.Args) == 2 && os.Args[1] == idleCommand {
		linger()
	}
	if len(os.Args) != 3 || os.Args[1] != childCommand {
		return
	}
	var opts Options
	_ = json.Unmarshal([]byte(os.Args[2]), &opts)
	s := New(opts)
	s.note("start %d", os.Getpid())
	if opts.Banner {
		fmt.Println("Listening on stdio {")
	}
	if grandchild := exec.Command(os.Args[0], idleCommand); opts.Stubborn && grandchild.Start() == nil {
		s.note("start %d", grandchild.Process.Pid)
	}
	_ = s.Run(context.Background(), &mcp.IOTransport{Reader: io.NopCloser(meetProbe(opts.Probe)), Writer: os.Stdout, MaxLineLength: -1})
	if opts.Stubborn {
		linger()
	}
	syscall.Exit(0) // os.Exit would wait a second under the race detector
}

func linger() {
	signal.Ignore(syscall.SIGTERM)
	time.Sleep(lifetime)
	os.Exit(0)
}

func meetProbe(how string) io.Reader {
	in := bufio.NewReader(os.Stdin)
	first, _ := in.ReadString('\n')
	if strings.Contains(first, "server/discover") && how == "exit" {
		syscall.Exit(1)
	} else if strings.Contains(first, "server/discover") && how == "ignore" {
		first = ""
	}
	return io.MultiReader(strings.NewReader(first), in)
}
