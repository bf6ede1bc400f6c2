package upstream

import (
	"context"
	"errors"
	"net/http"
)

// OpenAPI makes tools of the operations in an OpenAPI document.
type OpenAPI struct{}

// GRPC makes tools of the methods of a gRPC server.
type GRPC struct{}

// dialGenerated connects to a server whose spec has OpenAPI or GRPC set. The
// context bounds only the dial, and the spec has its defaults filled in. The
// client adds the spec's headers and credential to every request, and follows
// no redirect to another origin.
func dialGenerated(context.Context, Spec, *http.Client) (conn, error) {
	return nil, errors.ErrUnsupported
}
