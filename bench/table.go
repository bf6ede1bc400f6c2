//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// table prints a heading and the head of a Markdown table. Rows follow as they are measured.
func table(title string, columns ...any) {
	fmt.Printf("\n## %s\n\n", title)
	row(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

func row(cells ...any) {
	for _, cell := range cells {
		if d, ok := cell.(time.Duration); ok {
			cell = formatDuration(d)
		}
		fmt.Printf("| %v ", cell)
	}
	fmt.Println("|")
}

func skip(section, flag string) { fmt.Printf("\nSkipped %s, which needs --%s.\n", section, flag) }

func formatDuration(d time.Duration) string {
	switch {
	case d == 0:
		return "–"
	case d < time.Millisecond:
		return fmt.Sprintf("%d µs", d.Microseconds())
	case d < time.Second:
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

type megabytes uint64

func (m megabytes) String() string {
	if m == 0 {
		return "–"
	}
	return fmt.Sprintf("%.0f MB", float64(m)/1e6)
}

func percentile[T time.Duration | int | megabytes](samples []T, p int) T {
	if len(samples) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(samples))[(len(samples)-1)*p/100]
}

// medianTime runs work n times, one after the other.
func medianTime(n int, work func(i int) error) (time.Duration, error) {
	times := make([]time.Duration, n)
	for i := range times {
		start := time.Now()
		if err := work(i); err != nil {
			return 0, err
		}
		times[i] = time.Since(start)
	}
	return percentile(times, 50), nil
}
