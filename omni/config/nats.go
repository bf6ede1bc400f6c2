package config

// NATS selects an outside cluster. The zero value is the embedded server.
type NATS struct {
	URL       string `json:"url" doc:"The cluster's address; separate several with commas."`
	Namespace string `json:"namespace" doc:"Keeps deployments on one cluster apart."`
}
