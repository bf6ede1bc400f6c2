package omni

import (
	"fmt"
	"strings"
)

// clip cuts text to at most limit bytes, marking the cut.
func clip(text string, limit int) string {
	const mark = "…"
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:max(limit-len(mark), 0)], "") + mark
}

// summary makes one short line of a description, ending at a sentence if it can.
func summary(text string, limit int) string {
	text = strings.Join(strings.Fields(text[:min(len(text), 8*limit)]), " ")
	if len(text) <= limit {
		return strings.ToValidUTF8(text, "")
	}
	if end := strings.LastIndex(text[:limit], ". "); end >= limit/4 {
		return text[:end+1]
	}
	if end := strings.LastIndexByte(text[:limit], ' '); end >= limit/2 {
		return text[:end] + "…"
	}
	return clip(text, limit)
}

func joinSome(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
