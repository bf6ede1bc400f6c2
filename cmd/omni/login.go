package main

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/spf13/cobra"
)

func newLoginCommand(a *app) *cobra.Command {
	var noBrowser, logout bool
	cmd := &cobra.Command{
		Use: "login SERVER", Short: "Log in to a server that uses OAuth",
		Example: "  omni login linear\n  omni login linear --logout", Args: cobra.ExactArgs(1),
		RunE: a.run(func(s *session, args []string) error {
			if logout {
				return s.Logout(s.ctx, args[0])
			}
			ctx, cancel := context.WithTimeout(s.ctx, 10*time.Minute)
			defer cancel()
			err := s.Login(ctx, args[0], func(address string) {
				s.tell("Open this address to log in:\n\n  %s\n\n", address)
				if !noBrowser {
					openBrowser(address)
				}
			})
			if err == nil {
				s.say("Logged in to %s.", args[0])
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the address")
	cmd.Flags().BoolVar(&logout, "logout", false, "delete the saved login instead, and revoke it")
	return cmd
}

// openBrowser may fail: the address has been printed too.
func openBrowser(address string) {
	command := []string{"xdg-open"}
	switch browser := os.Getenv("BROWSER"); {
	case browser != "":
		command = []string{browser}
	case runtime.GOOS == "darwin":
		command = []string{"open"}
	case runtime.GOOS == "windows":
		command = []string{"rundll32", "url.dll,FileProtocolHandler"}
	}
	go func() { _ = exec.Command(command[0], append(command[1:], address)...).Run() }()
}
