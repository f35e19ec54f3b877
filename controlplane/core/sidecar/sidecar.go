// Package sidecar runs a provider beside its controller: gRPC with that over Unix
// sockets, and the link with the control plane.
package sidecar

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/core/link"
	"github.com/warren-rde/warren/controlplane/store/queue"
	"github.com/warren-rde/warren/internal/corepb"
)

const (
	coreSocket, controllerSocket = "core.sock", "controller.sock"
	// maxSocketPath is the least that any system allows.
	maxSocketPath = 103
	shutdownGrace = 3 * time.Second
)

// Config describes a sidecar. New fills in the provider's Queues and Controller.
type Config struct {
	provider.Config
	SocketDir string
	// Token and Listener are for the control plane. Without them there is no controller.
	Token    string
	Listener net.Listener
}

// A Sidecar is one replica.
type Sidecar struct {
	provider   *provider.Provider
	controller *grpc.ClientConn
	socket     net.Listener
	link       *http.Server // nil without a controller
	listener   net.Listener
	countCalls grpc.UnaryServerInterceptor
}

// New opens the sidecar's socket.
func New(config Config) (_ *Sidecar, err error) {
	dir, err := filepath.Abs(config.SocketDir)
	if err != nil {
		return nil, err
	} else if len(filepath.Join(dir, controllerSocket)) > maxSocketPath {
		return nil, fmt.Errorf("--socket-dir %s is too long: a socket's path may have %d bytes", dir, maxSocketPath)
	}
	s := &Sidecar{listener: config.Listener, countCalls: countCalls(config.Registerer)}
	retry := backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, MaxDelay: 500 * time.Millisecond}
	s.controller, err = grpc.NewClient("passthrough:///localhost", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: 5 * time.Second}),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(dir, controllerSocket))
		}))
	if err != nil {
		return nil, err
	}
	config.Controller, config.Queues = grpcController{corepb.NewControllerServiceClient(s.controller)}, queue.New(config.Store, config.Log)
	s.provider = provider.New(config.Config)
	if config.Token != "" {
		if s.link, err = link.NewServer(s.provider, config.Token); err != nil {
			return nil, err
		}
		s.link.ErrorLog = slog.NewLogLogger(config.Log.Handler(), slog.LevelDebug)
	}
	s.socket, err = listen(dir)
	return s, err
}

// listen replaces a socket that a sidecar left behind, but not one that is in use.
func listen(dir string) (net.Listener, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("--socket-dir: %w", err)
	}
	path := filepath.Join(dir, coreSocket)
	if conn, err := net.Dial("unix", path); err == nil {
		conn.Close()
		return nil, fmt.Errorf("another sidecar serves %s; each replica needs its own --socket-dir", path)
	}
	_ = os.Remove(path) // Listening reports what matters.
	l, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	// In a pod the controller is often another user, of the same group.
	return l, os.Chmod(path, 0o660) //nolint:gosec // See above.
}

// Ready reports whether the controller, if there is one, answers.
func (s *Sidecar) Ready() bool {
	_, err := s.provider.Describe(context.Background())
	return s.link == nil || err == nil
}

// Run serves until ctx ends, and then hands its work back to the queue.
func (s *Sidecar) Run(ctx context.Context) error {
	outer := ctx
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer s.controller.Close()
	server := grpc.NewServer(grpc.UnaryInterceptor(s.countCalls))
	corepb.RegisterStoreServiceServer(server, storeService{records: s.provider.Store})
	corepb.RegisterQueueServiceServer(server, queueService{provider: s.provider})
	corepb.RegisterResourceServiceServer(server, resourceService{provider: s.provider})
	var serving, working sync.WaitGroup
	serving.Go(func() { stop(server.Serve(s.socket)) })
	working.Go(func() { s.provider.Queues.Run(ctx) })
	if s.link != nil {
		serving.Go(func() { stop(s.link.ServeTLS(s.listener, "", "")) })
		working.Go(func() { s.provider.Run(ctx) })
	}
	s.provider.Log.Info("serving", "provider", s.provider.Namespace, "socket", s.socket.Addr())

	<-ctx.Done()
	if s.link != nil {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
		defer cancel()
		_ = s.link.Shutdown(grace) // Close deals with what is left.
		s.link.Close()
	}
	working.Wait()
	server.Stop()
	serving.Wait()
	if outer.Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}
