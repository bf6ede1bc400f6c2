package config

// Registry is a source of server.json entries.
type Registry struct {
	Source     string `json:"source" doc:"A file, a folder, or a v0.1 registry's URL."`
	Trusted    bool   `json:"trusted" doc:"Believe its policy and its servers' annotations."`
	AutoEnable bool   `json:"auto_enable" doc:"Connect to and launch its entries without review."`
}
