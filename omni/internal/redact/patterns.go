package redact

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	minPhoneDigits = 7
	maxPhoneDigits = 15
	minCardDigits  = 14
)

// A pattern masks its matches, or only their first group if masksGroup is set.
type pattern struct {
	// likely spares most text the expression, which is far slower.
	likely     func(text string) bool
	expression func() *regexp.Regexp
	masksGroup bool
	// accept rejects a match that only looks right.
	accept func(text string, at span) bool
	own    bool // the operator wrote it
}

func lazy(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

func holds(cues ...string) func(string) bool {
	return func(text string) bool {
		return slices.ContainsFunc(cues, func(cue string) bool { return strings.Contains(text, cue) })
	}
}

var builtinPatterns = map[string][]*pattern{
	"email": {{likely: holds("@", "%40"), expression: lazy(`[\pL\pN._%+'-]+(?:@|%40)[\pL\pN-]+(?:\.[\pL\pN-]+)*\.\pL{2,}`)}},
	// A bare run of digits is no phone number: it is far more often an id or a time.
	"phone": {{
		likely:     func(text string) bool { return hasDigitRun(text, minPhoneDigits+1, "+( .-") },
		expression: lazy(`\+\d{1,3}[ .-]?(?:\(\d{1,4}\)[ .-]?)?\d(?:[ .-]?\d){5,13}|\(\d{2,4}\)[ .-]?\d{3,4}[ .-]\d{4}|(?:1[ .-])?\d{3}[ .-]\d{3}[ .-]\d{4}|0\d{1,4} \d{3,4} \d{3,4}`),
		accept:     isPhone,
	}, {
		likely: func(text string) bool {
			return hasDigitRun(text, minPhoneDigits, "") && holds("hone", "obile", "el:", "HONE")(text)
		},
		expression: lazy(`(?i)\b(?:(?:tele)?phone(?:[ _]?number)?|mobile|tel)\b\W{1,4}?(\+?\(?\d[\d ().-]{5,18}\d)`), masksGroup: true,
	}},
	"card": {{
		likely:     func(text string) bool { return hasDigitRun(text, minCardDigits, "") },
		expression: lazy(`\b(?:[2-6]\d{3}(?:[ -]?\d{4}){3}|3[47]\d{2}[ -]?\d{6}[ -]?\d{5}|3[068]\d{2}[ -]\d{6}[ -]\d{4})\b`),
		accept:     isCard,
	}},
	"secret": {
		{likely: holds("PRIVATE KEY"), expression: lazy(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)`)},
		{
			likely: holds("ghp_", "gho_", "ghs_", "ghu_", "ghr_", "github_pat_", "glpat-", "xox", "sk-", "k_live_", "k_test_", "AKIA", "ASIA", "AIza", "eyJ", "npm_", "hf_", "omni_"),
			expression: lazy(`\b(?:gh[posur]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}|xox[a-z]-[\w-]{10,}|sk-[\w-]{20,}|[sr]k_(?:live|test)_\w{10,}|A[KS]IA[0-9A-Z]{16}|` +
				`AIza[\w-]{35}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|(?:npm|hf|omni)_[A-Za-z0-9]{30,})`),
		},
		{likely: holds("earer "), expression: lazy(`\b[Bb]earer ([\w.~+/-]{16,}=*)`), masksGroup: true},
		{likely: holds("@"), expression: lazy(`://[^/\s:@]*:([^/\s@]+)@`), masksGroup: true},
	},
}

func findPatterns(name string) ([]*pattern, error) {
	if builtin := builtinPatterns[name]; builtin != nil {
		return builtin, nil
	}
	expression, ok := strings.CutPrefix(name, "regex:")
	if !ok {
		return nil, fmt.Errorf("%q is not a pattern: write email, phone, card, secret, or regex: and an expression", name)
	}
	re, err := regexp.Compile(expression)
	if err != nil {
		return nil, err
	}
	return []*pattern{{likely: func(string) bool { return true }, expression: func() *regexp.Regexp { return re }, own: true}}, nil
}

func (r *Redactor) hasOwnPatterns() bool {
	return slices.ContainsFunc(r.patterns, func(p *pattern) bool { return p.own })
}

func (p *pattern) find(text string) (spans []span) {
	if !p.likely(text) {
		return nil
	}
	for _, match := range p.expression().FindAllStringSubmatchIndex(text, -1) {
		at := span{match[0], match[1]}
		if p.masksGroup {
			at = span{match[2], match[3]}
		}
		if at[1] > at[0] && (p.accept == nil || p.accept(text, at)) {
			spans = append(spans, at)
		}
	}
	return spans
}

func isDigit(b byte) bool { return b-'0' < 10 }

func countDigits(text string) (n int) {
	for i := range len(text) {
		if isDigit(text[i]) {
			n++
		}
	}
	return n
}

// hasDigitRun reports whether n digits follow each other with only a number's
// punctuation between, in a text that holds one of marks, if any are given.
func hasDigitRun(text string, n int, marks string) bool {
	run := 0
	for i := 0; i < len(text) && run < n; i++ {
		switch b := text[i]; {
		case isDigit(b):
			run++
		case b != ' ' && b != '.' && b != '-' && b != '(' && b != ')':
			run = 0
		}
	}
	return run >= n && (marks == "" || strings.ContainsAny(text, marks))
}

// isWholeNumber rejects a part of an id such as ORD-415-555-0132-7.
func isWholeNumber(text string, at span) bool {
	before, after := text[:at[0]], text[at[1]:]
	continues := func(mark byte, next byte) bool { return (mark == '-' || mark == '.') && isASCIIWord(next) }
	return standsAlone(text, at) &&
		(len(before) < 2 || !continues(before[len(before)-1], before[len(before)-2])) &&
		(len(after) < 2 || !continues(after[0], after[1]) || after[0] == '.' && !isDigit(after[1]))
}

func isPhone(text string, at span) bool {
	number := text[at[0]:at[1]]
	digits := countDigits(number)
	isDecimal := strings.Count(number, ".") == 1 && !strings.ContainsAny(number, " -")
	isSum := number[0] == '+' && at[0] > 0 && isASCIIWord(text[at[0]-1])
	return digits > minPhoneDigits && digits <= maxPhoneDigits && !isDecimal && !isSum && isWholeNumber(text, at)
}

// isCard applies Luhn's check.
func isCard(text string, at span) bool {
	sum, doubled := 0, false
	for i := at[1] - 1; i >= at[0]; i-- {
		if !isDigit(text[i]) {
			continue
		}
		digit := int(text[i] - '0')
		if doubled {
			digit = digit*2%10 + digit/5
		}
		sum, doubled = sum+digit, !doubled
	}
	return sum%10 == 0 && isWholeNumber(text, at)
}

func hasSuffix(name []byte, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return bytes.HasSuffix(name, []byte(suffix)) })
}

// isSecretName takes a folded name. Paging tokens are needed for the next call.
func isSecretName(name []byte) bool {
	if hasSuffix(name, "token") {
		return !hasSuffix(name, "pagetoken", "nexttoken", "continuationtoken", "paginationtoken", "synctoken", "progresstoken")
	}
	return string(name) == "pwd" || string(name) == "pass" || hasSuffix(name, "password", "passwd", "passphrase", "secret", "apikey", "accesskey",
		"secretkey", "privatekey", "authorization", "cookie", "credential", "credentials")
}

func isPhoneName(name string) bool {
	return hasSuffix(fold(nil, name), "phone", "phonenumber", "mobile", "mobilenumber", "msisdn") || strings.EqualFold(name, "tel")
}

func isIDName(name string) bool {
	return name == "id" || strings.HasSuffix(name, "_id") || strings.HasSuffix(name, "Id") || strings.HasSuffix(name, "ID")
}
