package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"

	"omnimcp/upstream/internal/generated"
)

// definitionTTL is how often a definition that is no file is fetched again.
const definitionTTL = time.Minute

// OpenAPI makes tools of the operations in an OpenAPI 3 document. Calls go to
// [Spec.URL], or else to the document's first server.
type OpenAPI struct {
	// Document is a file or a URL.
	Document string `json:"document"`
}

// GRPC makes tools of the unary methods of the gRPC service at [Spec.URL].
type GRPC struct {
	// Protos are .proto files. Without any, the service is asked by reflection.
	Protos      []string `json:"protos,omitempty"`
	ImportPaths []string `json:"import_paths,omitempty"`
}

// A Definition is what an API description offers.
type Definition struct {
	List
	Description string
	// URL is the address that it gives, if it does.
	URL string
}

// ReadDefinition reads the files that a spec's OpenAPI or GRPC names. It calls no service.
func ReadDefinition(ctx context.Context, spec Spec) (*Definition, error) {
	api, err := (&generatedConn{spec: spec}).read(ctx)
	if err != nil {
		return nil, err
	}
	return &Definition{listOf(api), api.Description, api.URL}, nil
}

// generatedConn is a server whose tools come from an API description.
type generatedConn struct {
	spec   Spec
	client *http.Client
	grpc   *generated.GRPC

	mu    sync.Mutex
	api   *generated.API
	stamp string
}

func dialGenerated(ctx context.Context, spec Spec, client *http.Client) (_ conn, err error) {
	c := &generatedConn{spec: spec, client: client}
	if spec.GRPC != nil {
		if spec.Auth != nil {
			return nil, errors.New("oauth does not work with grpc; give its token in headers")
		}
		if c.grpc, err = generated.DialGRPC(spec.URL, spec.Headers, spec.MaxMessageBytes); err != nil {
			return nil, err
		}
	}
	if _, err := c.list(ctx); err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

func (c *generatedConn) read(ctx context.Context) (*generated.API, error) {
	switch {
	case c.spec.OpenAPI != nil:
		return generated.FromOpenAPI(ctx, c.spec.OpenAPI.Document, generated.HTTP{URL: c.spec.URL, Client: c.client, MaxAnswerBytes: c.spec.MaxMessageBytes})
	case c.spec.GRPC != nil && len(c.spec.GRPC.Protos) > 0:
		return c.grpc.Compile(ctx, c.spec.GRPC.Protos, c.spec.GRPC.ImportPaths)
	case c.grpc != nil:
		return c.grpc.Reflect(ctx)
	}
	return nil, errors.New("there is no file to read")
}

// currentStamp changes when the definition may have.
func (c *generatedConn) currentStamp() (stamp string) {
	var files []string
	if c.spec.OpenAPI != nil {
		files = []string{c.spec.OpenAPI.Document}
	} else {
		files = c.spec.GRPC.Protos
	}
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			stamp += fmt.Sprintln(info.Size(), info.ModTime().UnixNano())
		}
	}
	if stamp == "" {
		return time.Now().Truncate(definitionTTL).String()
	}
	return stamp
}

func (c *generatedConn) list(ctx context.Context) (*listing, error) {
	c.mu.Lock()
	api, stamp := c.api, c.stamp
	c.mu.Unlock()
	if now := c.currentStamp(); now != stamp {
		var err error
		if api, err = c.read(ctx); err != nil {
			return nil, err
		}
		c.mu.Lock()
		c.api, c.stamp = api, now
		c.mu.Unlock()
	}
	return &listing{List: listOf(api), public: true}, nil
}

func listOf(api *generated.API) List {
	list := List{Title: api.Title, Version: api.Version, Tools: make([]Tool, len(api.Tools))}
	for i, t := range api.Tools {
		list.Tools[i] = Tool{Name: t.Name, Title: t.Title, Description: t.Description, InputSchema: t.InputSchema, Annotations: t.Annotations}
	}
	return list
}

func (c *generatedConn) call(ctx context.Context, req Request) (*Result, error) {
	if req.Method != "" {
		return nil, notSent(errors.New("it has only tools"))
	}
	if len(req.Arguments) == 0 {
		req.Arguments = json.RawMessage("{}")
	}
	c.mu.Lock()
	api := c.api
	c.mu.Unlock()
	answer, err := api.Call(ctx, req.Name, req.Arguments)
	if _, unsent := errors.AsType[generated.Unsent](err); unsent {
		return nil, notSent(err)
	} else if err != nil {
		return nil, err
	}
	return &Result{Content: []json.RawMessage{answer.Block}, IsError: answer.IsError, Size: len(answer.Block)}, nil
}

func (*generatedConn) waiting() bool          { return false }
func (*generatedConn) ended() <-chan struct{} { return nil }

func (c *generatedConn) close() error {
	if c.grpc != nil {
		c.grpc.Close()
	}
	return nil
}
