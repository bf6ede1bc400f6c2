package main

import (
	"log/slog"
	"os"

	"github.com/spf13/cobra"
)

// app holds the flags that commands share.
type app struct {
	configPath string
	dataDir    string
	caller     string
	json       bool
	verbose    bool
}

func (a *app) addGlobalFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&a.configPath, "config", "", "the config `file` (default: OMNI_CONFIG, or the user's config folder)")
	flags.StringVar(&a.dataDir, "data-dir", "", "the `folder` for state (default: OMNI_DATA_DIR, or the user's state folder)")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "log more to stderr")
}

func (a *app) addCallerFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.caller, "caller", "", "act as the caller with this `name` in the config")
}

func (a *app) addJSONFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
}

func (a *app) logger() *slog.Logger {
	level := slog.LevelWarn
	if a.verbose {
		level = slog.LevelDebug
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}
