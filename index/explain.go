package index

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"omnimcp/index/internal/words"
)

// explain lists what made up a candidate's score, in the order it was applied.
func (s *search) explain(c *candidate) string {
	var parts []string
	if c.exact != inexact {
		parts = append(parts, "exact name")
	}
	if matched := s.lexical.explain(c.slot); matched != "" {
		parts = append(parts, matched)
	}
	if s.meaning != nil && s.meaning.similarities[c.slot] != noVector {
		parts = append(parts, fmt.Sprintf("meaning %.2f", s.meaning.similarities[c.slot]))
	}
	if len(c.through) > 0 {
		parts = append(parts, "tools "+strings.Join(c.through, ", "))
	}
	parts = append(parts, fmt.Sprintf("%s ×%.3f", s.describeStanding(c.listing), s.standing(c.listing)))
	if c.copies > 0 {
		parts = append(parts, fmt.Sprintf("copy %d of a hit above ×%.2g", c.copies, math.Pow(copyFactor, float64(c.copies))))
	}
	return strings.Join(parts, "; ")
}

func (m *lexicalMatch) explain(slot int32) string {
	var matched []string
	for _, c := range m.clauses {
		var best float32
		var label string
		for _, term := range c.terms {
			i := slices.IndexFunc(term.list, func(p posting) bool { return p.slot == slot })
			if i < 0 || term.weight*term.list[i].weight <= best {
				continue
			}
			best, label = term.weight*term.list[i].weight, c.word
			if term.term != words.Term(c.word) {
				label += "→" + term.term
			}
		}
		if best > 0 {
			matched = append(matched, fmt.Sprintf("%s %.2f", label, best))
		}
	}
	if len(matched) == 0 {
		return ""
	}
	return fmt.Sprintf("words %.2f (%s)", m.scores[slot], strings.Join(matched, ", "))
}

func (s *search) describeStanding(l *listing) string {
	facts := []string{"no tier"}
	if l.Tier > 0 {
		facts[0] = fmt.Sprintf("tier %d", l.Tier)
	}
	if l.EvalScore > 0 {
		facts = append(facts, fmt.Sprintf("eval score %.2f", l.EvalScore))
	}
	if l.Deprecated {
		facts = append(facts, "deprecated")
	}
	if s.failing(l) {
		facts = append(facts, "failing")
	}
	return strings.Join(facts, ", ")
}
