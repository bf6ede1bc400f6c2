package config

import "errors"

// OpenAPI generates a server's tools from an OpenAPI document.
type OpenAPI struct {
	Document string `json:"document" config:"path" doc:"An OpenAPI 3 document: a file or a URL. Calls go to the server's url, or else to the document's first server."`
}

func (o *OpenAPI) validate() error {
	if o.Document == "" {
		return errors.New("openapi needs a document: a file or a URL")
	}
	return nil
}

// GRPC generates a server's tools from the gRPC service at the server's url,
// which is http:// without TLS and https:// with it.
type GRPC struct {
	Protos      []string `json:"protos" config:"path" doc:".proto files, whose comments become descriptions. Left out, the service is asked by reflection."`
	ImportPaths []string `json:"import_paths" config:"path" doc:"Folders in which imports are sought, beside each file's own."`
}
