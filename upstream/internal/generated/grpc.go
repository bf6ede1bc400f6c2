package generated

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/jhump/protoreflect/v2/grpcreflect"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"omnimcp/upstream/internal/wire"
)

// GRPC is a connection to a gRPC service.
type GRPC struct {
	conn    *grpc.ClientConn
	headers metadata.MD
}

// DialGRPC connects on first use. The address is http:// or grpc:// without TLS,
// and https:// or grpcs:// with it.
func DialGRPC(address string, headers map[string]string, maxAnswerBytes int) (*GRPC, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return nil, errors.New("its url must be like http://localhost:50051")
	}
	security := insecure.NewCredentials()
	if strings.HasSuffix(u.Scheme, "s") {
		security = credentials.NewTLS(&tls.Config{})
	}
	conn, err := grpc.NewClient(u.Host, grpc.WithTransportCredentials(security), grpc.WithDisableRetry(), grpc.WithDisableServiceConfig(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxAnswerBytes)))
	return &GRPC{conn, metadata.New(headers)}, err
}

// Close ends the connection.
func (g *GRPC) Close() { _ = g.conn.Close() }

// Reflect asks the service for its methods.
func (g *GRPC) Reflect(ctx context.Context) (*API, error) {
	g.conn.ResetConnectBackoff()
	client := grpcreflect.NewClientAuto(metadata.NewOutgoingContext(ctx, g.headers), g.conn)
	defer client.Reset()
	names, err := client.ListServices()
	if status.Code(err) == codes.Unimplemented {
		return nil, errors.New("the service has no reflection; name its .proto files under grpc.protos")
	} else if err != nil {
		return nil, err
	}
	slices.Sort(names)
	var services []protoreflect.ServiceDescriptor
	for _, name := range names {
		if strings.HasPrefix(string(name), "grpc.") {
			continue
		}
		file, err := client.FileContainingSymbol(name)
		if err != nil {
			return nil, fmt.Errorf("asking for %s: %w", name, err)
		}
		services = append(services, file.Services().ByName(name.Name()))
	}
	return g.api(services), nil
}

// Compile reads the services in .proto files. A nil GRPC gives tools that cannot be called.
func (g *GRPC) Compile(ctx context.Context, files, importPaths []string) (*API, error) {
	importPaths, names := slices.Clone(importPaths), make([]string, len(files))
	for i, file := range files {
		importPaths = append(importPaths, filepath.Dir(file))
		for _, root := range importPaths {
			if name, err := filepath.Rel(root, file); err == nil && filepath.IsLocal(name) {
				names[i] = filepath.ToSlash(name)
				break
			}
		}
	}
	compiler := protocompile.Compiler{
		Resolver:       protocompile.WithStandardImports(&protocompile.SourceResolver{ImportPaths: importPaths}),
		SourceInfoMode: protocompile.SourceInfoStandard,
	}
	compiled, err := compiler.Compile(ctx, names...)
	if err != nil {
		return nil, fmt.Errorf("reading the .proto files: %w", err)
	}
	var services []protoreflect.ServiceDescriptor
	for _, file := range compiled {
		for i := range file.Services().Len() {
			services = append(services, file.Services().Get(i))
		}
	}
	if services == nil {
		return nil, errors.New("the .proto files define no service; name the files that do")
	}
	return g.api(services), nil
}

func (g *GRPC) api(services []protoreflect.ServiceDescriptor) *API {
	api := &API{}
	for _, service := range services {
		api.Title = strings.TrimSpace(api.Title + " " + string(service.Name()))
		api.Description = strings.TrimSpace(api.Description + " " + comment(service))
		for i := range service.Methods().Len() {
			method := service.Methods().Get(i)
			if method.IsStreamingClient() || method.IsStreamingServer() {
				continue
			}
			t := Tool{
				Name: string(method.Name()), Title: string(method.FullName()), Description: comment(method),
				InputSchema: encode((&protoConverter{}).fields(method.Input(), 0)),
				call:        func(ctx context.Context, args json.RawMessage) (*Answer, error) { return g.invoke(ctx, method, args) },
			}
			if len(services) > 1 {
				t.Name = string(service.Name()) + "_" + t.Name
			}
			if options, _ := method.Options().(*descriptorpb.MethodOptions); options.GetIdempotencyLevel() == descriptorpb.MethodOptions_NO_SIDE_EFFECTS {
				t.Annotations = reads
			}
			api.add(t)
		}
	}
	return api
}

func comment(d protoreflect.Descriptor) string {
	location := d.ParentFile().SourceLocations().ByDescriptor(d)
	return strings.Join(strings.Fields(location.LeadingComments+" "+location.TrailingComments), " ")
}

func (g *GRPC) invoke(ctx context.Context, method protoreflect.MethodDescriptor, args json.RawMessage) (*Answer, error) {
	in, out := dynamicpb.NewMessage(method.Input()), dynamicpb.NewMessage(method.Output())
	if err := protojson.Unmarshal(args, in); err != nil {
		return text("The request was not sent: "+err.Error(), true), nil
	}
	var reached peer.Peer
	var header, trailer metadata.MD
	err := g.conn.Invoke(metadata.NewOutgoingContext(ctx, g.headers), "/"+string(method.Parent().FullName())+"/"+string(method.Name()), in, out,
		grpc.Peer(&reached), grpc.Header(&header), grpc.Trailer(&trailer))
	switch s := status.Convert(err); {
	case err == nil:
	case reached.Addr == nil:
		g.conn.ResetConnectBackoff()
		return nil, Unsent{errors.New(s.Message())}
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case s.Code() == codes.DeadlineExceeded:
		return nil, context.DeadlineExceeded
	case s.Code() == codes.ResourceExhausted && strings.Contains(s.Message(), "received message larger than max"):
		return nil, fmt.Errorf("%w: %s", wire.ErrTooLarge, s.Message())
	case s.Code() == codes.Unavailable && len(header)+len(trailer) == 0:
		return nil, errors.New(s.Message())
	default:
		return text(fmt.Sprintf("gRPC %s: %s", s.Code(), s.Message()), true), nil
	}
	data, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(out)
	if err != nil {
		return text("The method ran, but its answer cannot be written as JSON: "+err.Error(), true), nil
	}
	return text(string(encode(json.RawMessage(data))), false), nil // protojson varies its spacing on purpose
}
