package apiserver

import (
	"bytes"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/warren-rde/warren/controlplane/apiserver/provider"
	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/store/queue"
	"github.com/warren-rde/warren/controlplane/workspaces"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/corepb"
)

// builtin is the provider Warren.Core and its controller. They talk gRPC as a
// sidecar and any other controller do, but in memory.
type builtin struct {
	*provider.Provider
	controller *workspaces.Controller
	pipe       *bufconn.Listener
	conn       *grpc.ClientConn
}

func (s *Server) newBuiltin() *builtin {
	b := &builtin{pipe: bufconn.Listen(64 << 10)}
	b.conn, _ = grpc.NewClient("passthrough:builtin", grpc.WithTransportCredentials(insecure.NewCredentials()), // Only a bad option is an error.
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return b.pipe.DialContext(ctx) }))
	b.Provider = provider.New(provider.Config{
		Namespace: api.Provider, Store: s.Records, Queues: queue.New(s.Records, s.Log), Controller: b.conn,
		Log: s.Log, Registerer: s.Registerer,
	})
	b.controller = workspaces.New(workspaces.Config{
		Core: b.conn, Agents: s.Store, RunsContainers: runtime.RunsContainers(s.Runtime), Quota: s.quota, Settle: s.Settle, SSHKeys: s.authorizedKeys, Author: b.author,
		Access: s.Overview.Settings.Access, Log: s.Log, Audit: s.Audit,
	})
	return b
}

// author asks the API who last changed a resource, which the contract does not tell a controller.
func (b *builtin) author(ctx context.Context, id string) string {
	var resource api.Resource
	if r, err := http.NewRequestWithContext(ctx, http.MethodGet, id+"?api-version="+api.Version, http.NoBody); err == nil {
		var answer bodyRecorder
		b.Serve(&answer, r, provider.Call{Admin: true})
		_ = json.Unmarshal(answer.Bytes(), &resource) // A failure names nobody.
	}
	return resource.SystemData.LastModifiedBy
}

type bodyRecorder struct{ bytes.Buffer }

func (*bodyRecorder) Header() http.Header { return http.Header{} }
func (*bodyRecorder) WriteHeader(int)     {}

// run works until ctx ends, and answers calls until done does.
func (b *builtin) run(ctx context.Context, done <-chan struct{}) {
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	b.Register(server)
	corepb.RegisterControllerServiceServer(server, b.controller)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { _ = server.Serve(b.pipe) }) // It ends when it is stopped.
	running.Go(func() { b.Queues.Run(ctx) })
	running.Go(func() {
		b.Queues.Consume(ctx, queue.Consumer{Queue: sshKeysQueue, Workers: 2, Lease: provider.DefaultLease, Handle: b.finishSSHKeys})
	})
	b.Run(ctx)
	<-done
	b.conn.Close()
	server.Stop()
}
