package audit

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

const (
	unknownToken  = "_unknown"
	maxTokenBytes = 128
	// intentMark tells an intent's message id from that of its call event.
	intentMark = "intent:"
)

// token makes any name one part of a subject.
func token(name string) string {
	var b strings.Builder
	for i := range min(len(name), maxTokenBytes+1) {
		if c := name[i]; c == '_' || c == '-' || c-'0' < 10 || (c|0x20)-'a' < 26 {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "%%%02X", c)
		}
	}
	switch {
	case name == "":
		return unknownToken
	case b.Len() > maxTokenBytes:
		return fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	}
	return b.String()
}

// target is the end of an event's subjects.
func (e *Event) target() string {
	switch {
	case e.UnknownServer:
		return unknownToken + "." + unknownToken
	case e.UnknownTool:
		return token(e.Server) + "." + unknownToken
	}
	return token(e.Server) + "." + token(e.Tool)
}
