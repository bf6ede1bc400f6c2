package config

// Telemetry configures traces.
type Telemetry struct{}
