package index

import (
	"context"
	"math"
	"slices"
	"unicode"
	"unicode/utf8"

	"omnimcp/index/internal/postings"
	"omnimcp/index/internal/words"
)

// What a match is worth, beside one of the query's own word.
const (
	synonymWeight = 0.7
	guessWeight   = 0.5
	pairWeight    = 0.4
	repeatWeight  = 0.5
)

const (
	// Shorter words are one edit away from too many others.
	minGuessLength = 4
	// Shorter words get one edit, longer ones two.
	minTwoEditLength = 8
	// A query with more clauses has enough to go by without the slow search for two edits.
	guessLimit = 8
	// maxGuesses bounds the terms that one unknown word may stand for.
	maxGuesses = 16
)

// A clause is one idea in a query. A document scores by the best of its terms.
type clause struct {
	word   string
	weight float64
	// specific clauses make a hit; the others only add to one.
	specific bool
	terms    []weightedPostings
}

type weightedPostings struct {
	term   string
	weight float32
	list   []posting
}

// A lexicalMatch scores every slot of a snapshot by a query's words.
type lexicalMatch struct {
	clauses []*clause
	scores  []float32
	hit     []bool
}

func (s *snapshot) matchWords(ctx context.Context, text string) (*lexicalMatch, error) {
	m := &lexicalMatch{
		clauses: parseClauses(text),
		scores:  make([]float32, len(s.documents)),
		hit:     make([]bool, len(s.documents)),
	}
	best := make([]float32, len(s.documents))
	for _, c := range m.clauses {
		if err := s.resolve(ctx, c, len(m.clauses)); err != nil {
			return nil, err
		}
		for _, term := range c.terms {
			for _, p := range term.list {
				best[p.slot] = max(best[p.slot], term.weight*p.weight)
			}
		}
		for _, term := range c.terms {
			for _, p := range term.list {
				m.scores[p.slot] += best[p.slot]
				m.hit[p.slot] = m.hit[p.slot] || c.specific
				best[p.slot] = 0
			}
		}
	}
	return m, nil
}

func parseClauses(text string) []*clause {
	var clauses []*clause
	byTerm := map[string]*clause{}
	add := func(word string, weight float64) {
		term := words.Term(word)
		if c := byTerm[term]; c != nil {
			c.weight = max(c.weight, weight*(1+repeatWeight))
			return
		}
		byTerm[term] = &clause{word: word, weight: weight, specific: !words.IsGeneric(term)}
		clauses = append(clauses, byTerm[term])
	}
	list := words.Split(text)
	for _, word := range list {
		if !words.IsStop(word.Text) {
			add(word.Text, 1)
		}
	}
	if !slices.ContainsFunc(clauses, func(c *clause) bool { return c.specific }) {
		for _, c := range clauses {
			c.specific = true
		}
	}
	for i := 1; i < len(list); i++ {
		if !list[i-1].Gram && !list[i].Gram && (!words.IsStop(list[i-1].Text) || !words.IsStop(list[i].Text)) {
			add(list[i-1].Text+list[i].Text, pairWeight)
		}
	}
	return clauses
}

// resolve finds the terms that can satisfy a clause.
func (s *snapshot) resolve(ctx context.Context, c *clause, clauses int) error {
	term := words.Term(c.word)
	own, err := s.postings(ctx, term)
	if err != nil {
		return err
	}
	c.terms = []weightedPostings{{term, float32(c.weight * s.rarity(len(own))), own}}
	others, weight := words.Synonyms(term), synonymWeight
	if len(own) == 0 && len(others) == 0 && c.weight >= 1 {
		if others, err = s.guess(c.word, clauses); err != nil {
			return err
		}
		weight = guessWeight
	}
	for _, other := range others {
		list, err := s.postings(ctx, other)
		if err != nil {
			return err
		}
		// A rare stand-in must not outscore the common word that was asked for.
		rarity := s.rarity(max(len(own), len(list)))
		c.terms = append(c.terms, weightedPostings{other, float32(c.weight * weight * rarity), list})
	}
	return nil
}

// rarity is BM25's inverse document frequency.
func (s *snapshot) rarity(holders int) float64 {
	return math.Log(1 + (float64(s.live-holders)+0.5)/(float64(holders)+0.5))
}

// guess returns the terms that an unknown word may be a typo or the start of.
func (s *snapshot) guess(word string, clauses int) ([]string, error) {
	length := utf8.RuneCountInString(word)
	first, size := utf8.DecodeRuneInString(word)
	if length < minGuessLength || !unicode.IsLetter(first) {
		return nil, nil
	}
	edits := 1
	if length >= minTwoEditLength && clauses <= guessLimit {
		edits = 2
	}
	stem := words.Term(word)
	terms, err := s.terms(func(segment *postings.Segment) ([]string, error) {
		near, err := segment.Near(stem, word[:size], edits)
		if err != nil {
			return nil, err
		}
		longer, err := segment.Completions(stem)
		return append(near, longer...), err
	})
	return terms[:min(len(terms), maxGuesses)], err
}
