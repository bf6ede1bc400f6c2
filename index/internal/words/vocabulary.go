package words

import (
	"strings"
	"sync"
)

// synonyms lists, a group to a line, the abbreviations and interchangeable
// words of software. Knowledge of any other field is the model's job.
const synonyms = `
create add new make
delete remove erase
update edit modify change
get fetch retrieve
search find lookup
run execute exec
stop terminate kill
start launch
save write
directory folder dir
repository repo
database db
configuration config settings
documentation docs
document doc
information info
image picture photo img
message msg
email mail
application app
environment env
authentication auth login
statistics stats
kubernetes k8s
javascript js
postgresql postgres
markdown md
spreadsheet excel xlsx
presentation powerpoint pptx ppt
website webpage site
shell terminal bash
command cmd
issue ticket bug
organization org
pr pullrequest
`

// generic lists words that could describe any tool.
const generic = `get list create add new make update set delete remove use run show find
tool tools server mcp api help want need like give tell`

// Synonyms returns the terms that can stand for term.
func Synonyms(term string) []string { return synonymTable()[term] }

// IsGeneric reports whether a term says too little to make a hit by itself.
func IsGeneric(term string) bool { return genericTerms()[term] }

var synonymTable = sync.OnceValue(func() map[string][]string {
	table := map[string][]string{}
	for line := range strings.Lines(synonyms) {
		group := strings.Fields(line)
		for _, word := range group {
			for _, other := range group {
				if Term(other) != Term(word) {
					table[Term(word)] = append(table[Term(word)], Term(other))
				}
			}
		}
	}
	return table
})

var genericTerms = sync.OnceValue(func() map[string]bool {
	terms := map[string]bool{}
	for word := range strings.FieldsSeq(generic) {
		terms[Term(word)] = true
	}
	return terms
})
