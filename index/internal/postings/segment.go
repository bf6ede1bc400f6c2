// Package postings keeps weighted terms in bleve's inverted index.
//
// In memory, bleve never merges its segments and scores each by its own
// statistics. So this package builds one immutable bleve index per batch and
// reads its postings directly; the caller merges and scores.
package postings

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/blevesearch/bleve/v2/document"
	"github.com/blevesearch/bleve/v2/index/scorch"
	api "github.com/blevesearch/bleve_index_api"
)

const (
	fieldName = "terms"
	// bleve counts whole occurrences, so weights are stored in these units.
	weightScale = 4096
)

// A Bag is the terms of one document, each with a weight between 0 and 1.
type Bag struct {
	terms   string // joined by spaces: a third of the memory of a slice
	weights []uint16
}

// NewBag packs terms, which must hold no spaces.
func NewBag(weights map[string]float64) Bag {
	terms := slices.Sorted(maps.Keys(weights))
	bag := Bag{terms: strings.Join(terms, " "), weights: make([]uint16, len(terms))}
	for i, term := range terms {
		bag.weights[i] = uint16(max(1, weights[term]*weightScale))
	}
	return bag
}

// A Segment is an immutable index of some documents. It is safe for
// concurrent use, and needs no closing.
type Segment struct {
	reader *scorch.IndexSnapshot
	// position maps bleve's document numbers to indexes in Build's argument.
	position []int32
}

// Build indexes bags.
func Build(bags []Bag) (*Segment, error) {
	queue := api.NewAnalysisQueue(1)
	defer queue.Close()
	engine, err := scorch.NewScorch(scorch.Name, map[string]any{"path": ""}, queue)
	if err != nil {
		return nil, err
	}
	if err := engine.Open(); err != nil {
		return nil, err
	}
	defer engine.Close() // stops its goroutine; the snapshot lives on
	batch := api.NewBatch()
	for i, bag := range bags {
		batch.Update(document.NewDocument(strconv.Itoa(i)).AddField(newField(bag)))
	}
	if err := engine.Batch(batch); err != nil {
		return nil, err
	}
	reader, err := engine.Reader()
	if err != nil {
		return nil, err
	}
	segment := &Segment{reader: reader.(*scorch.IndexSnapshot), position: make([]int32, len(bags))}
	for i := range bags {
		id, err := reader.InternalID(strconv.Itoa(i))
		if err != nil {
			return nil, fmt.Errorf("finding document %d: %w", i, err)
		}
		segment.position[id.Value()] = int32(i)
	}
	return segment, nil
}

// Each calls visit for every document that holds term.
func (s *Segment) Each(ctx context.Context, term string, visit func(document int, weight float32)) error {
	postings, err := s.reader.TermFieldReader(ctx, []byte(term), fieldName, true, false, false)
	if err != nil {
		return err
	}
	defer postings.Close()
	var reused api.TermFieldDoc
	for {
		posting, err := postings.Next(reused.Reset())
		if posting == nil || err != nil {
			return err
		}
		visit(int(s.position[posting.ID.Value()]), float32(posting.Freq)/weightScale)
	}
}

// Near returns the terms that begin with prefix and are within edits of term.
func (s *Segment) Near(term, prefix string, edits int) ([]string, error) {
	return drain(s.reader.FieldDictFuzzy(fieldName, term, edits, prefix))
}

// Completions returns the terms that begin with prefix.
func (s *Segment) Completions(prefix string) ([]string, error) {
	return drain(s.reader.FieldDictPrefix(fieldName, []byte(prefix)))
}

func drain(dictionary api.FieldDict, err error) ([]string, error) {
	if err != nil {
		return nil, err
	}
	defer dictionary.Close()
	var terms []string
	for {
		entry, err := dictionary.Next()
		if entry == nil || err != nil {
			return terms, err
		}
		terms = append(terms, entry.Term)
	}
}

// field hands bleve a bag in place of text to analyze.
type field struct {
	*document.TextField
	frequencies api.TokenFrequencies
}

func newField(bag Bag) field {
	frequencies := make(api.TokenFrequencies, len(bag.weights))
	tokens := make([]api.TokenFreq, len(bag.weights))
	for i, term := range strings.Fields(bag.terms) {
		tokens[i].SetFrequency(int(bag.weights[i]))
		frequencies[term] = &tokens[i]
	}
	return field{document.NewTextFieldWithIndexingOptions(fieldName, nil, nil, api.IndexField), frequencies}
}

func (f field) Analyze()                                       {}
func (f field) AnalyzedLength() int                            { return len(f.frequencies) }
func (f field) AnalyzedTokenFrequencies() api.TokenFrequencies { return f.frequencies }
