package uplink

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"time"

	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/pki"
)

// An identity is a gateway's certificate. Its key never leaves memory.
type identity struct {
	certificate *tls.Certificate
	ca          *x509.Certificate
	renewAt     time.Time
}

// TLS returns a configuration that shows the gateway's certificate and accepts
// peers in the given roles. It returns nil until the gateway has joined.
func (u *Uplink) TLS(peers ...pki.Role) *tls.Config {
	id := u.identity.Load()
	if id == nil {
		return nil
	}
	return pki.Config(id.ca, func() *tls.Certificate { return u.identity.Load().certificate }, peers...)
}

// join gets a new certificate.
func (u *Uplink) join(ctx context.Context, address string) error {
	key, err := pki.NewKey()
	if err != nil {
		return err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return err
	}
	conn, err := connect(address, u.joinTLS)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	resp, err := gatewaypb.NewGatewayServiceClient(conn).Join(ctx, &gatewaypb.JoinRequest{Name: u.config.Name, PublicKey: public})
	if err != nil {
		return fmt.Errorf("join: %s", status.Convert(err).Message())
	}

	leaf, err := x509.ParseCertificate(resp.GetCertificate())
	if err != nil {
		return fmt.Errorf("join: %w", err)
	}
	ca, err := x509.ParseCertificate(resp.GetCaCertificate())
	if err != nil {
		return fmt.Errorf("join: %w", err)
	}
	// Renewing after a third of its lifetime leaves two thirds for the control plane to be away.
	u.identity.Store(&identity{
		certificate: &tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf},
		ca:          ca,
		renewAt:     time.Now().Add(max(time.Until(leaf.NotAfter)/3, time.Second)),
	})
	return nil
}

// renew keeps the certificate fresh until that fails or ctx ends.
func (u *Uplink) renew(ctx context.Context, address string) error {
	for backoff.Sleep(ctx, time.Until(u.identity.Load().renewAt)) {
		if err := u.join(ctx, address); err != nil {
			return err
		}
	}
	return ctx.Err()
}
