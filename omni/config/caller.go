package config

// Caller is a profile: who someone is, and what they may use.
type Caller struct {
	Credential

	Kind       string           `json:"kind" enum:"human,service,agent" doc:"Selects the rules under each policy's kinds. The default is agent."`
	Admin      bool             `json:"admin" doc:"May use the console, approve calls and reviews, and write anywhere in the registry."`
	Metrics    bool             `json:"metrics" doc:"May read /metrics, which names every server."`
	Namespaces []string         `json:"namespaces" doc:"Registry namespaces that this caller may publish to, such as com.example.*."`
	Servers    map[string]Rules `json:"servers" doc:"The servers that this caller may use, by name or pattern, with its rules for each. Left out, all."`
	Policy     Rules            `json:"policy" doc:"This caller's rules for every server."`
}
