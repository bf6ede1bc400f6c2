// Command omni is an MCP gateway: one server that stands in for hundreds.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal drains; a second one ends the process the usual way.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:]))
}

// run returns the exit status: 0, 1 for a failure, or 2 for wrong usage.
func run(ctx context.Context, args []string) int {
	root := newRootCommand()
	started := false
	markStart(root, &started)
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
		return 1
	case !started || errors.As(err, new(usageError)):
		fmt.Fprintf(os.Stderr, "omni: %s\nRun '%s --help' for usage.\n", printable(err.Error()), cmd.CommandPath())
		return 2
	default:
		fmt.Fprintln(os.Stderr, "omni:", printable(err.Error()))
		return 1
	}
}

// markStart records that a command's own code was reached, which tells its
// failures from cobra's complaints about flags and arguments.
func markStart(cmd *cobra.Command, started *bool) {
	if runE := cmd.RunE; runE != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return runE(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		markStart(sub, started)
	}
}

// errReported ends a command with status 1 after it has printed the cause itself.
var errReported = errors.New("already reported")

// usageError ends a command with status 2.
type usageError struct{ error }

func usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

var commands []func(*app) *cobra.Command

func register(command func(*app) *cobra.Command) { commands = append(commands, command) }

func newRootCommand() *cobra.Command {
	a := &app{}
	root := &cobra.Command{
		Use:   "omni",
		Short: "One MCP server that stands in for hundreds",
		Long: `Omni is an MCP gateway. An agent sees four small tools, finds what it needs, and
gets back only the fields it asked for. Every call passes policy and is audited.`,
		Example: `  omni demo
  omni import && omni install cursor
  omni search "open a pull request"`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	a.addGlobalFlags(root)
	for _, command := range commands {
		root.AddCommand(command(a))
	}
	return root
}
