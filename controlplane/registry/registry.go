// Package registry serves GatewayService, through which gateways get their
// certificates and say which agents they hold. Its caller checks who is calling.
package registry

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/store"
	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/pki"
)

// Service implements GatewayService.
type Service struct {
	gatewaypb.UnimplementedGatewayServiceServer

	Store               *etcdstore.Live
	Authority           *identity.Authority
	CertificateLifetime time.Duration
	Logger              *slog.Logger
}

// Join issues a gateway's certificate.
func (s *Service) Join(_ context.Context, request *gatewaypb.JoinRequest) (*gatewaypb.JoinResponse, error) {
	key, err := x509.ParsePKIXPublicKey(request.GetPublicKey())
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "the public key is not PKIX in DER: %v", err)
	}
	name := printable(request.GetName())
	certificate, err := s.Authority.IssueRoleCertificate(pki.Gateway, name, key, s.CertificateLifetime)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	s.Logger.Info("issued a gateway certificate", "gateway", name)
	return &gatewaypb.JoinResponse{Certificate: certificate, CaCertificate: s.Authority.CA().Raw}, nil
}

// Report keeps a gateway and its sessions registered.
func (s *Service) Report(stream gatewaypb.GatewayService_ReportServer) error {
	first, err := stream.Recv()
	if err != nil {
		return streamEnd(err)
	}
	hello, err := parseHello(first.GetHello())
	if err != nil {
		return err
	}
	registration, err := s.Store.Register(stream.Context(), hello.id)
	if err != nil {
		return streamEnd(err)
	}
	s.Logger.Info("gateway connected", "gateway", hello.name, "mesh", hello.mesh, "sessions", len(first.GetSessions()))
	err = report(stream, registration, hello, first)
	s.Logger.Info("gateway disconnected", "gateway", hello.name, "cause", err)
	return streamEnd(err)
}

var errGoodbye = errors.New("it is exiting")

func report(stream gatewaypb.GatewayService_ReportServer, registration *etcdstore.Registration, hello hello, request *gatewaypb.ReportRequest) error {
	ctx, end := context.WithCancelCause(stream.Context())
	var renewing sync.WaitGroup
	defer renewing.Wait()
	defer end(nil)
	renewing.Go(func() { end(registration.KeepAlive(ctx)) })

	// Only the handler's return unblocks Recv, so this cannot be waited for.
	requests := make(chan *gatewaypb.ReportRequest)
	broken := make(chan error, 1)
	go func() {
		for {
			next, err := stream.Recv()
			if err != nil {
				broken <- err
				return
			}
			select {
			case requests <- next:
			case <-ctx.Done():
				return
			}
		}
	}()

	for write := registration.Replace; !request.GetGoodbye(); write = registration.Update {
		gateway, sessions, err := hello.parseRequest(request)
		if err != nil {
			return err
		}
		if err := write(ctx, gateway, sessions); err != nil {
			return err
		}
		if err := stream.Send(&gatewaypb.ReportResponse{}); err != nil {
			return err
		}
		select {
		case request = <-requests:
		case err := <-broken:
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}

	// Leaving ends ctx, and a gateway that is exiting may not wait for the answer.
	if err := registration.Leave(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	if err := stream.Send(&gatewaypb.ReportResponse{}); err != nil {
		return err
	}
	return errGoodbye
}

// streamEnd returns the status with which a stream ends for a cause.
func streamEnd(cause error) error {
	if _, isStatus := status.FromError(cause); isStatus {
		return cause
	}
	switch {
	case errors.Is(cause, io.EOF), errors.Is(cause, errGoodbye):
		return nil
	case errors.Is(cause, store.ErrConflict):
		return status.Error(codes.Aborted, "this gateway's registration has run out, or belongs to a newer stream")
	}
	return status.Error(codes.Unavailable, cause.Error())
}
