package omnitest

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/dynamicpb"
)

// OrdersOverHTTP serves apis/orders.yaml by describing each request. The order
// "missing" is not found, and "slow" never comes.
func OrdersOverHTTP(t testing.TB) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if len(body) == 0 {
			body = nil
		}
		if strings.HasSuffix(r.URL.Path, "/slow") {
			<-r.Context().Done()
		} else if strings.HasSuffix(r.URL.Path, "/missing") {
			w.WriteHeader(http.StatusNotFound)
		}
		_ = json.NewEncoder(w).Encode(map[string]any{
			"request": r.Method + " " + r.RequestURI, "key": r.Header.Get("X-Key"), "note": r.Header.Get("X-Note"), "body": json.RawMessage(body),
		})
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// LedgerOverGRPC serves apis/ledger.proto, with reflection, by returning each
// request. The note "missing" is not found, and "slow" never comes.
func LedgerOverGRPC(t testing.TB) (url string) {
	compiler := protocompile.Compiler{Resolver: &protocompile.SourceResolver{ImportPaths: []string{Fixture("apis")}}}
	files, err := compiler.Compile(t.Context(), "ledger.proto")
	require.NoError(t, err)
	entry := files[0].Messages().ByName("Entry")
	get := func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		message := dynamicpb.NewMessage(entry)
		err := decode(message)
		switch message.Get(entry.Fields().ByName("note")).String() {
		case "missing":
			return nil, status.Error(codes.NotFound, "no such entry")
		case "slow":
			<-ctx.Done()
			return nil, status.FromContextError(ctx.Err()).Err()
		}
		return message, err
	}
	server := grpc.NewServer()
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "example.Ledger", Methods: []grpc.MethodDesc{{MethodName: "GetEntry", Handler: get}}}, nil)
	grpc_reflection_v1.RegisterServerReflectionServer(server, reflection.NewServerV1(reflection.ServerOptions{Services: server, DescriptorResolver: files.AsResolver()}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return "http://" + listener.Addr().String()
}
