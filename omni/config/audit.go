package config

import "time"

// Audit sets the retention of an audit stream that does not exist yet.
// An existing stream changes only through "omni audit retention".
type Audit struct {
	MaxAge   time.Duration `json:"max_age" doc:"How long a new audit stream keeps events. The default is 2160h, or 90 days."`
	MaxBytes int64         `json:"max_bytes" doc:"The size at which a new audit stream drops its oldest events. The default is 1 GiB."`
}
