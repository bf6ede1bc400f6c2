package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// printJSON writes v as one line.
func printJSON(w io.Writer, v any) error {
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	return enc.Encode(v)
}

// table aligns rows in columns. Each cell is made one printable line.
type table struct{ w *tabwriter.Writer }

func newTable(w io.Writer, header ...any) *table {
	t := &table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	t.row(header...)
	return t
}

func (t *table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = printable(strings.Join(strings.Fields(fmt.Sprint(cell)), " "))
	}
	fmt.Fprintln(t.w, strings.Join(texts, "\t"))
}

func (t *table) flush() error { return t.w.Flush() }

// printable spells out the characters with which a stranger's text could steer
// a terminal. Line breaks and tabs stay.
func printable(s string) string {
	var b strings.Builder
	for _, r := range strings.ReplaceAll(s, "\r\n", "\n") {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// shorten cuts s to at most n characters, marking the cut.
func shorten(s string, n int) string {
	if runes := []rune(s); len(runes) > n {
		return string(runes[:n-1]) + "…"
	}
	return s
}

// say prints a line that may hold a stranger's text.
func say(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, printable(strings.TrimSuffix(fmt.Sprintf(format, args...), "\n")))
}

func (s *session) out() io.Writer { return s.cmd.OutOrStdout() }

func (s *session) say(format string, args ...any) { say(s.out(), format, args...) }

// tell prints a remark that is no part of the result.
func (s *session) tell(format string, args ...any) { say(s.cmd.ErrOrStderr(), format, args...) }

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// progressBar redraws one line on a terminal, and prints nothing elsewhere.
func progressBar(w io.Writer, label string) func(done, total int) {
	const width = 30
	last := -1
	return func(done, total int) {
		percent := int(100 * int64(done) / int64(max(total, 1)))
		if percent == last || total <= 0 || !isTerminal(w) {
			return
		}
		last = percent
		fmt.Fprintf(w, "\r%s [%-*s] %3d%%", label, width, strings.Repeat("=", min(percent, 100)*width/100), percent)
		if percent == 100 {
			fmt.Fprintln(w)
		}
	}
}

// blank leaves a table's cell empty for a zero value.
func blank[T comparable](value T) any {
	var zero T
	if value == zero {
		return ""
	}
	return value
}

// readText reads a file that a person saved, or standard input for "-".
func readText(cmd *cobra.Command, path string, limit int64) ([]byte, error) {
	in := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(in, textunicode.BOMOverride(transform.Nop)), limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, limit>>20)
	}
	return data, err
}
