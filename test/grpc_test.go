package test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

type grpcApp struct {
	testpb.UnimplementedTestServiceServer
}

// EmptyCall fails before it sends anything, so its response is only trailers.
func (grpcApp) EmptyCall(ctx context.Context, _ *testpb.Empty) (*testpb.Empty, error) {
	_ = grpc.SetTrailer(ctx, metadata.Pairs("verdict", "early"))
	return nil, status.Error(codes.NotFound, "no such thing")
}

func (grpcApp) FullDuplexCall(call testpb.TestService_FullDuplexCallServer) error {
	call.SetTrailer(metadata.Pairs("verdict", "late"))
	for {
		req, err := call.Recv()
		if errors.Is(err, io.EOF) {
			return status.Error(codes.Aborted, "that was all")
		} else if err != nil {
			return err
		}
		// An empty message is the last that it answers.
		if err := call.Send(&testpb.StreamingOutputCallResponse{Payload: req.GetPayload()}); err != nil || req.GetPayload() == nil {
			return err
		}
	}
}

func grpcBothWays(t *testing.T, in *install) {
	l, port := listen(t, anyPort)
	server := grpc.NewServer()
	testpb.RegisterTestServiceServer(server, grpcApp{})
	go server.Serve(l) //nolint:errcheck // It ends when it is stopped.
	t.Cleanup(server.Stop)
	service := publicHTTP("grpc", port)
	service.AppProtocol = "h2c"
	w := in.expose(service)

	config, err := in.entry.TLS()
	must.Do(t, err)
	for address, creds := range map[string]credentials.TransportCredentials{
		w.url("grpc"):      insecure.NewCredentials(),
		w.httpsURL("grpc"): credentials.NewTLS(config),
	} {
		scheme, host, _ := strings.Cut(address, "://")
		t.Run(scheme, func(t *testing.T) {
			conn, err := grpc.NewClient("passthrough:///"+host, grpc.WithTransportCredentials(creds),
				grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
					return in.entry.DialContext(ctx, "tcp", addr)
				}))
			must.Do(t, err)
			defer conn.Close()
			callGRPC(t, testpb.NewTestServiceClient(conn))
		})
	}
}

func callGRPC(t *testing.T, client testpb.TestServiceClient) {
	ctx, cancel := context.WithTimeout(t.Context(), rig.Timeout)
	defer cancel()

	var trailer metadata.MD
	_, err := client.EmptyCall(ctx, &testpb.Empty{}, grpc.Trailer(&trailer))
	rigtest.Expect(t, "the status", status.Convert(err).String(), status.New(codes.NotFound, "no such thing").String())
	rigtest.Expect(t, "the trailer", strings.Join(trailer["verdict"], ","), "early")

	call, err := client.FullDuplexCall(ctx)
	must.Do(t, err)
	for _, repeat := range []int{1, 10_000, 1} {
		body := strings.Repeat(nonce(), repeat)
		must.Do(t, call.Send(&testpb.StreamingOutputCallRequest{Payload: &testpb.Payload{Body: []byte(body)}}))
		resp, err := call.Recv()
		must.Do(t, err)
		if string(resp.GetPayload().GetBody()) != body {
			t.Fatalf("a message of %d bytes came back changed", len(body))
		}
	}
	must.Do(t, call.CloseSend())
	_, err = call.Recv()
	rigtest.Expect(t, "the status", status.Convert(err).String(), status.New(codes.Aborted, "that was all").String())
	rigtest.Expect(t, "the trailer", strings.Join(call.Trailer()["verdict"], ","), "late")

	// The app ends this call while the client still has more to say.
	call, err = client.FullDuplexCall(ctx)
	must.Do(t, err)
	must.Do(t, call.Send(&testpb.StreamingOutputCallRequest{}))
	_, err = call.Recv()
	must.Do(t, err)
	if _, err = call.Recv(); !errors.Is(err, io.EOF) {
		t.Errorf("the call ended with %v", err)
	}
}
