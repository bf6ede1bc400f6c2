package redact

import "slices"

// Values of other lengths are not sought elsewhere: short ones are everywhere.
const (
	minValueBytes = 4
	maxValueBytes = 1024
)

// A valueSet finds any of many values in one pass over a text. A nil one
// gathers nothing.
type valueSet struct {
	values  map[string]bool
	lengths map[string][]int // by a value's first bytes, longest first
	starts  [256]bool
}

func (v *valueSet) empty() bool { return len(v.values) == 0 }

func (v *valueSet) add(value string) {
	if v == nil || len(value) < minValueBytes || len(value) > maxValueBytes || slices.Contains([]string{Mask, "null", "None", "true", "false"}, value) {
		return
	}
	if v.values == nil {
		v.values, v.lengths = map[string]bool{}, map[string][]int{}
	}
	v.values[value], v.starts[value[0]] = true, true
	lengths := v.lengths[value[:minValueBytes]]
	if i, found := slices.BinarySearchFunc(lengths, len(value), func(a, b int) int { return b - a }); !found {
		v.lengths[value[:minValueBytes]] = slices.Insert(lengths, i, len(value))
	}
}

// addJSON adds every string and number in a value.
func (v *valueSet) addJSON(value string) {
	if v == nil {
		return
	}
	if value[0] != '{' && value[0] != '[' {
		v.add(unquote(value))
		return
	}
	s := scan(value)
	defer scanners.Put(s)
	for at, isName, err := s.next(); err == nil; at, isName, err = s.next() {
		if !isName {
			v.add(unquote(value[at[0]:at[1]]))
		}
	}
}

func (v *valueSet) find(text string) (spans []span) {
	if v == nil {
		return nil
	}
	for i := 0; i+minValueBytes <= len(text); i++ {
		if !v.starts[text[i]] || joined(text[:i], text[i:]) {
			continue
		}
		for _, length := range v.lengths[text[i:i+minValueBytes]] {
			if s := (span{i, i + length}); s[1] <= len(text) && v.values[text[i:s[1]]] && standsAlone(text, s) {
				spans, i = append(spans, s), s[1]-1
				break
			}
		}
	}
	return spans
}
