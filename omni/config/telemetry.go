package config

// Telemetry configures traces. The zero value exports none.
type Telemetry struct {
	OTLPEndpoint string            `json:"otlp_endpoint" doc:"The base URL of an OTLP/HTTP collector, such as http://localhost:4318."`
	OTLPHeaders  map[string]string `json:"otlp_headers" doc:"Headers for the collector, such as its API key."`
	ServiceName  string            `json:"service_name" doc:"The service.name of spans. The default is omni."`
	SampleRatio  float64           `json:"sample_ratio" doc:"The share of new traces to record, above 0 and at most 1. The default is 1. A caller's own choice wins."`
}
