package config

// Audit configures the audit stream.
type Audit struct{}
