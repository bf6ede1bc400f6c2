package config

// Search configures semantic search.
type Search struct{}
