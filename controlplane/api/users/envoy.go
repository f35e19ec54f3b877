package users

import (
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/internal/restapi"
)

const defaultEnvoyLifetime = 365 * day

func (a *API) createEnvoyCertificate(r *provider.Request, body restapi.EnvoyCertificateRequest) (arm.Response, error) {
	lifetime, errs := checkLifetime(body.LifetimeSeconds, defaultEnvoyLifetime)
	errs = append(errs, crds.ValidateName(field.NewPath("name"), body.Name)...)
	var key any
	if block, _ := pem.Decode([]byte(body.PublicKey)); block != nil {
		key, _ = x509.ParsePKIXPublicKey(block.Bytes) // The check below covers it.
	}
	if _, ok := key.(*ecdsa.PublicKey); !ok {
		errs = append(errs, field.Invalid(field.NewPath("publicKey"), field.OmitValueType{}, "must be an ECDSA public key in PEM"))
	}
	if err := arm.InvalidFields("", errs); err != nil {
		return arm.Response{}, err
	}

	der, err := a.Authority.IssueEnvoyCertificate(r.Context(), body.Name, key, lifetime)
	if err != nil {
		return arm.Response{}, err
	}
	answer := restapi.EnvoyCertificate{
		Certificate: string(pki.EncodeChain(der)), CA: string(a.Authority.CAPEM()),
		Expires: time.Now().Add(lifetime).UTC().Truncate(time.Second), ControlPlanes: a.XDSAddresses,
	}
	// The request came through a gateway, to an address that serves xDS too.
	if own, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr); ok && len(answer.ControlPlanes) == 0 {
		answer.ControlPlanes = []string{own.String()}
	}
	a.Audit.Write(r, "Envoy certificate created", "envoy", body.Name, "expires", answer.Expires)
	return arm.OK(answer), nil
}

func (a *API) revokeEnvoyCertificates(r *provider.Request, body restapi.RevokeEnvoyRequest) (arm.Response, error) {
	if err := arm.InvalidFields("", crds.ValidateName(field.NewPath("name"), body.Name)); err != nil {
		return arm.Response{}, err
	}
	revision, err := a.Authority.RevokeEnvoyCertificates(r.Context(), body.Name)
	if err != nil {
		return arm.Response{}, err
	}
	a.auditAndSettle(r, revision, "Envoy certificates revoked", "envoy", body.Name)
	return arm.NoContent(), nil
}
