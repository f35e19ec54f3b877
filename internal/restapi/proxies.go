package restapi

import (
	"context"
	"time"

	"github.com/warren-rde/warren/internal/proxystatus"
)

// EnvoyCertificateRequest is the body of createEnvoyCertificate.
type EnvoyCertificateRequest struct {
	Name string `json:"name"`
	// PublicKey is in PEM.
	PublicKey string `json:"publicKey"`
	// LifetimeSeconds is nil for the server's default.
	LifetimeSeconds *int64 `json:"lifetimeSeconds,omitempty"`
}

// EnvoyCertificate is all that an Envoy's bootstrap needs from the server.
type EnvoyCertificate struct {
	// Certificate and CA are in PEM.
	Certificate string    `json:"certificate"`
	CA          string    `json:"ca"`
	Expires     time.Time `json:"expires"`
	// ControlPlanes are the HOST:PORT at which xDS is served.
	ControlPlanes []string `json:"controlPlanes"`
}

// RevokeEnvoyRequest is the body of revokeEnvoyCertificates.
type RevokeEnvoyRequest struct {
	Name string `json:"name"`
}

// Proxies lists the proxies of all control planes.
func (c *Client) Proxies(ctx context.Context) ([]proxystatus.Proxy, error) {
	return listAll[proxystatus.Proxy](ctx, c, ActionPath("proxies"))
}

// CreateEnvoyCertificate has a key certified.
func (c *Client) CreateEnvoyCertificate(ctx context.Context, request EnvoyCertificateRequest) (EnvoyCertificate, error) {
	return postFor[EnvoyCertificate](ctx, c, ActionPath("createEnvoyCertificate"), request)
}

// RevokeEnvoyCertificates revokes all that the Envoys of a name have now.
func (c *Client) RevokeEnvoyCertificates(ctx context.Context, name string) error {
	return c.post(ctx, ActionPath("revokeEnvoyCertificates"), RevokeEnvoyRequest{Name: name})
}
