package config

// OpenAPI generates a server's tools from an OpenAPI document.
type OpenAPI struct{}

// GRPC generates a server's tools from a gRPC service.
type GRPC struct{}
