package index

import (
	"cmp"
	"container/heap"
	"math"
	"strings"
)

// A server's standing scales its scores by so little that it only settles
// close matches. One tier outweighs any difference in eval score.
const (
	tierStep      = 0.02
	lastTier      = 4 // worse tiers only break exact ties
	evalScoreSpan = 0.015
	// Deprecated and failing servers each sink below any sound equal.
	unsoundFactor = 0.85
)

// Each copy of a hit scores this much of the one before, so that the regional
// copies of one server leave room for other hits.
const copyFactor = 0.5

// exactCopies is how many copies of a tool come first for its exact name.
const exactCopies = 3

// exactness says how closely a query spells a name. It ranks before the score.
type exactness int8

const (
	inexact exactness = iota
	sameWords
	sameSpelling
)

func (s *search) exactness(d *document) exactness {
	if d.key == "" || !strings.HasSuffix(s.key, d.key) {
		return inexact
	}
	qualifier := strings.TrimSuffix(s.key, d.key)
	switch {
	case s.Text == d.name():
		return sameSpelling
	case qualifier == "":
		return sameWords
	case d.tool != nil && (qualifier == d.listing.documents[0].key || qualifier == d.listing.fullKey):
		return sameSpelling // "github.create_issue"
	}
	return inexact
}

// A candidate is a document that fits the query.
type candidate struct {
	*document
	slot  int32
	score float32
	exact exactness
	// admitted says that policy allowed it, and that score includes standing.
	admitted bool
	// copies counts the copies that rank above it, which score includes too.
	copies int32
	// through names the tools by which a server fits.
	through []string
}

// page ranks candidates and cuts out the page that was asked for.
//
// Standing and copies only ever lower a score. So they, and policy, are applied
// to a candidate when it reaches the top, and most candidates never do.
func (s *search) page(candidates []candidate) Results {
	results := Results{Note: s.note}
	queue := candidateQueue(candidates)
	heap.Init(&queue)
	ranked := map[string][]*document{}
	for rank := 0; len(queue) > 0; {
		top := &queue[0]
		if !top.admitted && !s.allows(top.document) {
			heap.Pop(&queue)
			continue
		}
		if s.settle(top, ranked[top.family()]) {
			heap.Fix(&queue, 0)
			continue
		}
		if s.Limit > 0 && len(results.Hits) == s.Limit {
			results.More = true
			break
		}
		if rank++; rank > s.Offset {
			results.Hits = append(results.Hits, s.hit(top))
		}
		ranked[top.family()] = append(ranked[top.family()], top.document)
		heap.Pop(&queue)
	}
	return results
}

// settle brings c's score up to date, and reports whether it had to.
func (s *search) settle(c *candidate, ranked []*document) bool {
	var copies int32
	for _, d := range ranked {
		if c.isCopyOf(d) {
			copies++
		}
	}
	if c.admitted && copies == c.copies {
		return false
	}
	if !c.admitted {
		c.score *= float32(s.standing(c.listing))
	}
	c.score *= float32(math.Pow(copyFactor, float64(copies-c.copies)))
	if copies >= exactCopies {
		c.exact = inexact
	}
	c.admitted, c.copies = true, copies
	return true
}

func (s *search) hit(c *candidate) Hit {
	hit := Hit{Key: c.listing.Key, Tool: c.toolName(), Score: float64(c.score)}
	if s.Explain {
		hit.Explanation = s.explain(c)
	}
	return hit
}

// standing is the factor, at most 1, for a server's tier, score and health.
func (s *search) standing(l *listing) float64 {
	factor := 1 - tierStep*float64(min(l.tierRank(), lastTier)-1) - evalScoreSpan*(1-min(max(l.EvalScore, 0), 1))
	if l.Deprecated {
		factor *= unsoundFactor
	}
	if s.failing(l) {
		factor *= unsoundFactor
	}
	return factor
}

func (s *search) failing(l *listing) bool { return s.Failing != nil && s.Failing(l.Key) }

func (l *listing) tierRank() int {
	if l.Tier <= 0 {
		return math.MaxInt
	}
	return l.Tier
}

// family is equal for documents that may be copies of each other.
func (d *document) family() string {
	if d.tool == nil {
		return d.listing.toolset
	}
	return d.key
}

// isCopyOf reports whether two documents of one family do the same job.
func (d *document) isCopyOf(other *document) bool {
	switch {
	case d.listing == other.listing || len(d.listing.Tools) == 0:
		return false
	case d.listing.toolset == other.listing.toolset:
		return true
	}
	return d.tool.Description != "" && d.tool.Description == other.tool.Description
}

func compareCandidates(a, b candidate) int { return a.compare(&b) }

// compare puts the better candidate first. No two candidates are equal.
func (c *candidate) compare(other *candidate) int {
	if order := cmp.Or(cmp.Compare(other.exact, c.exact), cmp.Compare(other.score, c.score)); order != 0 {
		return order
	}
	return cmp.Or(
		cmp.Compare(c.listing.tierRank(), other.listing.tierRank()),
		cmp.Compare(other.listing.EvalScore, c.listing.EvalScore),
		strings.Compare(c.listing.Name, other.listing.Name),
		strings.Compare(c.listing.Key, other.listing.Key),
		strings.Compare(c.toolName(), other.toolName()),
	)
}

type candidateQueue []candidate

func (q candidateQueue) Len() int           { return len(q) }
func (q candidateQueue) Less(i, j int) bool { return q[i].compare(&q[j]) < 0 }
func (q candidateQueue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *candidateQueue) Push(c any)        { *q = append(*q, c.(candidate)) }

// Pop returns nothing, since callers read the top in place.
func (q *candidateQueue) Pop() any {
	*q = (*q)[:len(*q)-1]
	return nil
}
