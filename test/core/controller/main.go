// Controller is a resource controller for tests: controller SOCKET-DIR WORK-DIR [SUBSCRIPTION...].
// It records what it does in WORK-DIR/journal, and keeps a file for each resource.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"google.golang.org/grpc"

	"github.com/warren-rde/warren/internal/corepb"
)

const (
	current = `components:
  schemas:
    Properties:
      type: object
      additionalProperties: false
      required: [size]
      properties:
        size: {type: integer, minimum: 1, maximum: 100000}
        color: {type: string, default: red}
        parts: {type: array, items: {$ref: "#/components/schemas/Part"}}
        does: {type: string, enum: [work, refuse, stumble, crash, hang, wait]}
        made: {type: integer, readOnly: true}
    Part: {type: object, required: [name], properties: {name: {type: string}}}
    polish: {type: object, required: [grit], properties: {grit: {type: integer}}}`
	// older has another name for size.
	older = `components: {schemas: {Properties: {type: object, required: [litres], properties: {litres: {type: integer}}}}}`
)

type controller struct {
	corepb.UnimplementedControllerServiceServer
	dir           string
	journal       *os.File
	subscriptions []string
}

func main() {
	c := &controller{dir: os.Args[2], subscriptions: os.Args[3:]}
	socket := filepath.Join(os.Args[1], "controller.sock")
	_ = os.Remove(socket)
	l, errListen := net.Listen("unix", socket)
	journal, errJournal := os.OpenFile(filepath.Join(c.dir, "journal"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err := errors.Join(errListen, errJournal); err != nil {
		log.Fatal(err)
	}
	c.journal = journal
	server := grpc.NewServer()
	corepb.RegisterControllerServiceServer(server, c)
	log.Fatal(server.Serve(l))
}

func (c *controller) record(words ...any) { fmt.Fprintln(c.journal, words...) }

func (c *controller) Describe(context.Context, *corepb.DescribeRequest) (*corepb.DescribeResponse, error) {
	versions := []*corepb.ApiVersion{{Name: "2027-01-01", Openapi: current}, {Name: "2026-06-01-preview", Openapi: older}}
	actions := []*corepb.Action{{Name: "measure"}, {Name: "polish", LongRunning: true}}
	return &corepb.DescribeResponse{
		Types: []*corepb.ResourceType{
			{Name: "things", Versions: versions, Actions: actions, Mode: corepb.Mode_MODE_LONG_RUNNING, MaxAttempts: 100},
			{Name: "quickThings", Versions: versions[:1], Mode: corepb.Mode_MODE_SYNCHRONOUS, MaxAttempts: 2, TimeoutSeconds: 5},
			{Name: "notes", Versions: versions},
			{Name: "rules", Versions: versions[:1], Shared: true},
		},
		Subscriptions: c.subscriptions, JobQueues: []string{"chores"},
	}, nil
}

type properties struct {
	Size   int    `json:"size,omitempty"`
	Litres int    `json:"litres,omitempty"`
	Does   string `json:"does,omitempty"`
}

func propertiesOf(r *corepb.Resource) (p properties) {
	_ = json.Unmarshal([]byte(r.GetProperties()), &p) // Core has checked it.
	return p
}

func (c *controller) Validate(_ context.Context, request *corepb.ValidateRequest) (*corepb.ValidateResponse, error) {
	if propertiesOf(request.GetResource()).Size < propertiesOf(request.GetPrevious()).Size {
		return &corepb.ValidateResponse{Errors: []*corepb.Error{{Code: "CannotShrink", Target: "properties.size", Message: "can only grow"}}}, nil
	}
	return new(corepb.ValidateResponse), nil
}

func (c *controller) Convert(_ context.Context, request *corepb.ConvertRequest) (*corepb.ConvertResponse, error) {
	p := propertiesOf(request.GetResource())
	converted, err := json.Marshal(properties{Size: p.Litres, Litres: p.Size})
	return &corepb.ConvertResponse{Properties: string(converted)}, err
}

func (c *controller) Handle(request *corepb.HandleRequest, stream corepb.ControllerService_HandleServer) error {
	ctx, r := stream.Context(), request.GetResource()
	p, file := propertiesOf(r), filepath.Join(c.dir, r.GetName()+".thing")
	if request.GetAction() == "measure" {
		return stream.Send(&corepb.HandleResponse{Result: fmt.Sprintf(`{"size": %d}`, p.Size)})
	}
	// The kernel gives up this lock when its holder is killed.
	lock, err := os.Create(filepath.Join(c.dir, r.GetUid()+".lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		c.record("overlap", r.GetName())
	}
	c.record("start", r.GetName(), request.GetVerb(), request.GetAttempt())

	switch {
	case request.GetVerb() == corepb.Verb_VERB_DELETE:
		return os.RemoveAll(file)
	case request.GetVerb() == corepb.Verb_VERB_ACTION:
		return stream.Send(&corepb.HandleResponse{Result: request.GetInput()})
	case p.Does == "refuse":
		return stream.Send(&corepb.HandleResponse{Error: &corepb.Error{Code: "Refused", Message: "as it was asked to"}})
	case p.Does == "crash", p.Does == "stumble" && request.GetAttempt() < 3:
		return errors.New("it stumbled")
	}
	if err := stream.Send(&corepb.HandleResponse{Progress: "Working on " + r.GetName(), PercentComplete: 50}); err != nil {
		return err
	}
	for waiting := p.Does != ""; waiting; {
		select {
		case <-ctx.Done():
			c.record("stopped", r.GetName())
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
		_, err := os.Stat(filepath.Join(c.dir, "go"))
		waiting = p.Does == "hang" || p.Does == "wait" && err != nil
	}
	if err := os.WriteFile(file, fmt.Append(nil, p.Size), 0o600); err != nil {
		return err
	}
	return stream.Send(&corepb.HandleResponse{Properties: fmt.Sprintf(`{"made": %d}`, p.Size)})
}

func (c *controller) RunJob(_ context.Context, request *corepb.RunJobRequest) (*corepb.RunJobResponse, error) {
	c.record("job", string(request.GetBody()), request.GetDelivery())
	if string(request.GetBody()) == "poison" {
		return nil, errors.New("it is poison")
	}
	return new(corepb.RunJobResponse), nil
}

func (c *controller) Notify(_ context.Context, request *corepb.NotifyRequest) (*corepb.NotifyResponse, error) {
	r := request.GetResource()
	c.record("told", r.GetType(), r.GetName(), request.GetChange(), r.GetProperties(), "#"+request.GetId())
	return new(corepb.NotifyResponse), nil
}
