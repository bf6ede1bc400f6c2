package config

// Auth says how callers prove who they are over HTTP.
type Auth struct{}

// Credential is how one caller is recognised over HTTP.
type Credential struct {
	Token string `json:"token" doc:"A bearer token, best given as ${VAR}."`
}

// OAuth says how Omni gets a token for one server.
type OAuth struct{}
