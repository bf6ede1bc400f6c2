package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"omnimcp/omni/audit"
	"omnimcp/projection"
)

// auditFilter holds the flags that choose events.
type auditFilter struct {
	audit.Filter
	since, until string
}

func (f *auditFilter) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.since, "since", "", "from this `time`: 24h, 7d, 2026-12-01 or RFC 3339")
	flags.StringVar(&f.until, "until", "", "before this `time`")
	flags.StringVar(&f.Caller, "caller", "", "only this caller's; * in a `name` stands for any text")
	flags.StringVar(&f.Server, "server", "", "only the server with this `name`")
	flags.StringVar(&f.Tool, "tool", "", "only the tool with this `name`")
	flags.StringVar(&f.Decision, "decision", "", "allow or deny")
	flags.StringVar(&f.Outcome, "outcome", "", "ok, tool_error, error, timeout, cancelled, not_run or unknown")
}

func (f *auditFilter) parse(s *session) (_ audit.Filter, err error) {
	var untilErr error
	f.Since, err = parseTime("--since", f.since)
	f.Until, untilErr = parseTime("--until", f.until)
	if err = cmp.Or(err, untilErr, f.Check()); err != nil {
		return f.Filter, usageError{err}
	}
	if f.Server != "" {
		f.Server = s.CanonicalName(s.ctx, f.Server)
	}
	return f.Filter, nil
}

// parseTime takes a date without a zone as local.
func parseTime(flag, text string) (time.Time, error) {
	if age, ok := parseAge(text); ok {
		return time.Now().Add(-age), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", "2006-01-02T15:04"} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil || text == "" {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%s %q is not a time: write 90m, 24h, 7d, 2026-12-01 or 2026-12-01T09:00:00Z", flag, text)
}

func parseAge(text string) (time.Duration, bool) {
	scale := time.Duration(1)
	if days, ok := strings.CutSuffix(text, "d"); ok {
		text, scale = days+"h", 24
	}
	age, err := time.ParseDuration(text)
	return age * scale, err == nil && age >= 0 && age*scale/scale == age
}

type auditOptions struct {
	auditFilter
	follow, csv bool
	jq, kind    string
}

func newAuditCommand(a *app) *cobra.Command {
	var o auditOptions
	cmd := group("audit", "List calls, oldest first",
		newStatsCommand(a), newCheckpointCommand(a), newVerifyCommand(a), newRetentionCommand(a), newCredentialsCommand(a))
	cmd.Example = `  omni audit --since 24h --decision deny
  omni audit --follow --server trips
  omni audit --csv > calls.csv
  omni audit --jq 'select(.duration_ms > 1000) | {server, tool}'`
	cmd.RunE = a.run(func(s *session, _ []string) error {
		out := bufio.NewWriterSize(s.out(), 64<<10)
		err := o.print(s, out)
		if o.follow && errors.Is(err, context.Canceled) {
			err = nil
		}
		return errors.Join(err, out.Flush())
	})
	o.addFlags(cmd)
	a.addJSONFlag(cmd)
	cmd.Flags().BoolVarP(&o.follow, "follow", "f", false, "go on printing calls as they end")
	cmd.Flags().BoolVar(&o.csv, "csv", false, "print CSV")
	cmd.Flags().StringVar(&o.jq, "jq", "", "print what this jq `filter` makes of each event")
	cmd.Flags().StringVar(&o.kind, "kind", "call", "call; or search or change, which print as JSON")
	cmd.MarkFlagsMutuallyExclusive("json", "csv")
	cmd.MarkFlagsMutuallyExclusive("jq", "csv")
	return cmd
}

func (o *auditOptions) print(s *session, out *bufio.Writer) error {
	records, err := o.records(s)
	if err != nil {
		return err
	}
	write, err := o.writer(s, out)
	if err != nil {
		return err
	}
	for record, err := range records {
		if err == nil {
			err = write(record)
		}
		if err == nil && o.follow {
			err = out.Flush()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *auditOptions) records(s *session) (iter.Seq2[*audit.Record, error], error) {
	filter, err := o.parse(s)
	switch {
	case err != nil:
		return nil, err
	case o.kind == "call" && o.follow:
		return s.Audit().Follow(s.ctx, filter), nil
	case o.kind == "call":
		return s.Audit().Calls(s.ctx, filter), nil
	case o.kind != "search" && o.kind != "change" || o.follow || o.csv || filter.Server+filter.Tool+filter.Decision+filter.Outcome != "":
		return nil, usagef("--kind is call, search or change; the last two take only --since, --until, --caller and --jq")
	}
	return func(yield func(*audit.Record, error) bool) {
		s.Audit().Others(s.ctx, o.kind, filter)(func(data []byte, err error) bool { return yield(&audit.Record{JSON: data}, err) })
	}, nil
}

func (o *auditOptions) writer(s *session, out io.Writer) (func(*audit.Record) error, error) {
	filter, err := projection.Compile(nil, o.jq)
	switch {
	case err != nil:
		return nil, usageError{err}
	case filter != nil:
		return func(r *audit.Record) error {
			output, err := filter.Run(s.ctx, r.JSON)
			if err == nil && output.Values > 0 {
				_, err = fmt.Fprintln(out, output.Text)
			}
			return err
		}, nil
	case s.json || o.kind != "call":
		return func(r *audit.Record) error {
			_, err := out.Write(append(slices.Clip(r.JSON), '\n'))
			return err
		}, nil
	case o.csv:
		return csvWriter(out)
	}
	// Fixed columns let the table stream.
	row := func(cells ...any) error {
		line := fmt.Sprintf("%-19s  %-12s  %-16s  %-24s  %-8s  %-10s  %8s  %s", cells...)
		_, err := fmt.Fprintln(out, printable(strings.TrimRight(strings.NewReplacer("\n", " ", "\t", " ").Replace(line), " ")))
		return err
	}
	return func(r *audit.Record) error {
		return row(r.Time.Local().Format(time.DateTime), r.Caller, r.Server, r.Tool, r.Decision, r.Outcome, strconv.FormatFloat(r.DurationMS, 'f', 1, 64), r.Code)
	}, row("TIME", "CALLER", "SERVER", "TOOL", "DECISION", "OUTCOME", "MS", "CODE")
}

func csvWriter(out io.Writer) (func(*audit.Record) error, error) {
	w := csv.NewWriter(out)
	write := func(cells []string) error {
		for i, cell := range cells {
			cells[i] = inertCell(cell)
		}
		return w.WriteAll([][]string{cells})
	}
	return func(r *audit.Record) error {
			return write([]string{
				r.Time.Format(time.RFC3339Nano), r.ID, r.ParentID, r.Instance, r.Caller, r.Subject, r.Server, r.ServerVersion, r.Tool, r.Effect,
				r.Decision, r.Reason, r.ApprovedBy, string(r.Args), strconv.FormatBool(r.ArgsTruncated), string(r.Overridden), r.Outcome, r.Code,
				strconv.FormatFloat(r.DurationMS, 'f', -1, 64), strconv.Itoa(r.BytesUpstream), strconv.Itoa(r.BytesReturned), strconv.Itoa(r.Redactions), r.TraceID,
			})
		}, write(strings.Fields(`ts id parent_id instance caller subject server server_version tool effect decision reason approved_by
		args args_truncated overridden outcome code duration_ms bytes_upstream bytes_returned redactions trace_id`))
}

// inertCell keeps a spreadsheet from running a cell as a formula.
func inertCell(cell string) string {
	if start := strings.TrimSpace(cell); strings.IndexAny(start, "=+-@＝＋－＠") == 0 || strings.IndexAny(cell, "\t\r\n") == 0 {
		return "'" + cell
	}
	return cell
}
