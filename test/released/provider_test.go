package released

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"google.golang.org/grpc"

	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

const providerName = "Example.Things"

// A controller serves the type "things". The name of a thing says what becomes of it.
type controller struct {
	corepb.UnimplementedControllerServiceServer
	// stall keeps the thing "pending" from being finished.
	stall bool
}

func (controller) Describe(context.Context, *corepb.DescribeRequest) (*corepb.DescribeResponse, error) {
	const schema = `components: {schemas: {Properties: {type: object, properties: {size: {type: integer}, made: {type: boolean, readOnly: true}}}}}`
	return &corepb.DescribeResponse{Types: []*corepb.ResourceType{{
		Name: "things", Mode: corepb.Mode_MODE_LONG_RUNNING, Versions: []*corepb.ApiVersion{{Name: "2026-12-01", Openapi: schema}},
	}}}, nil
}

func (controller) Validate(context.Context, *corepb.ValidateRequest) (*corepb.ValidateResponse, error) {
	return new(corepb.ValidateResponse), nil
}

func (c controller) Handle(request *corepb.HandleRequest, stream corepb.ControllerService_HandleServer) error {
	switch name := request.GetResource().GetName(); {
	case name == "refused":
		return stream.Send(&corepb.HandleResponse{Error: &corepb.Error{Code: "Refused", Message: "as its name asks"}})
	case name == "pending" && c.stall:
		<-stream.Context().Done()
		return stream.Context().Err()
	}
	return stream.Send(&corepb.HandleResponse{Properties: `{"made": true}`})
}

// startProvider runs the controller and its sidecar. The flags name the sidecar's store.
func (s *site) startProvider(host rig.Host, flags ...string) *rig.Process {
	sockets := must.Get(os.MkdirTemp(s.rig.Dir, ""))(s)
	listener := must.Get(net.Listen("unix", filepath.Join(sockets, "controller.sock")))(s)
	server := grpc.NewServer()
	corepb.RegisterControllerServiceServer(server, controller{stall: s.writing})
	go func() { _ = server.Serve(listener) }() // It ends with Stop.
	s.Cleanup(server.Stop)

	return must.Get(s.rig.Start(rig.Command{
		Host: host, Program: "warrend", Env: []string{"WARREN_PROVIDER_TOKEN=" + s.ProviderToken},
		Args: append([]string{
			"core", "--provider", providerName, "--socket-dir", sockets, "--port", fmt.Sprint(sidecarPort), "--admin-port", "0",
			"--lease", "2s", "--operation-ttl", tokenLifetime.String(),
		}, flags...),
	}))(s)
}
