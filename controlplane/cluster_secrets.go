package controlplane

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/store"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/clientconfig"
)

// Secrets makes the Kubernetes Secrets that an installation's other programs need in order to start.
type Secrets struct {
	installation kubestore.Installation
	store        *kubestore.Store
	logger       *slog.Logger
}

// NewSecrets does not contact the API server.
func NewSecrets(in kubestore.Installation, logger *slog.Logger) (*Secrets, error) {
	objects, err := kubestore.New(in, logger)
	return &Secrets{in, objects, logger}, err
}

// JoinToken returns the token that gateways mount, making it at the first start.
func (s *Secrets) JoinToken(ctx context.Context) (string, error) {
	data, err := s.ensure(ctx, kubestore.JoinSecret, func() (kubestore.SecretData, error) {
		return kubestore.SecretData{"token": []byte(rand.Text() + rand.Text())}, nil
	})
	return string(data["token"]), err
}

// EtcdTLS returns a client's configuration for the installation's own etcd, from
// the Secret that its members mount, making that and the node daemons' at the first start.
func (s *Secrets) EtcdTLS(ctx context.Context) (*tls.Config, error) {
	config, membersCA, err := s.etcdTLS(ctx, s.installation.Name+"-etcd")
	if err != nil {
		return nil, err
	}
	// A node can read the whole of any Secret that its pods mount, so theirs has a copy of the members' CA.
	_, err = s.update(ctx, kubestore.EtcdNodeSecret, func(data kubestore.SecretData) (kubestore.SecretData, error) {
		if len(data) > 0 && bytes.Equal(data["ca.crt"], membersCA) {
			return data, nil
		}
		ca, certificate, key, err := identity.NewEtcdCertificate(nil)
		return kubestore.SecretData{"ca.crt": membersCA, "client-cas.crt": slices.Concat(membersCA, ca), "tls.crt": certificate, "tls.key": key}, err
	})
	return config, err
}

// StandaloneEtcdTLS is EtcdTLS for an installation of node daemons alone, whose etcd
// is behind the named Service.
func (s *Secrets) StandaloneEtcdTLS(ctx context.Context, service string) (*tls.Config, error) {
	config, _, err := s.etcdTLS(ctx, service)
	return config, err
}

func (s *Secrets) etcdTLS(ctx context.Context, service string) (_ *tls.Config, ca []byte, _ error) {
	in := s.installation
	service += "." + in.Namespace + ".svc"
	data, err := s.ensure(ctx, kubestore.EtcdSecret, func() (kubestore.SecretData, error) {
		ca, certificate, key, err := identity.NewEtcdCertificate([]string{service, "*." + service, "localhost", "127.0.0.1"})
		return kubestore.SecretData{"ca.crt": ca, "tls.crt": certificate, "tls.key": key}, err
	})
	if err != nil {
		return nil, nil, err
	}
	roots := x509.NewCertPool()
	pair, err := tls.X509KeyPair(data["tls.crt"], data["tls.key"])
	if err == nil && !roots.AppendCertsFromPEM(data["ca.crt"]) {
		err = errors.New("ca.crt holds no certificate")
	}
	if err != nil {
		return nil, nil, fmt.Errorf("the Secret %s-etcd is damaged; delete it, and restart etcd and its clients: %w", in.Name, err)
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots, Certificates: []tls.Certificate{pair}}, data["ca.crt"], nil
}

// ensure returns a Secret's content, which comes from create only if no replica has stored any before.
func (s *Secrets) ensure(ctx context.Context, suffix string, create func() (kubestore.SecretData, error)) (kubestore.SecretData, error) {
	return s.update(ctx, suffix, func(data kubestore.SecretData) (kubestore.SecretData, error) {
		if len(data) > 0 {
			return data, nil
		}
		return create()
	})
}

// update waits for an API server that is away.
func (s *Secrets) update(ctx context.Context, suffix string, change func(kubestore.SecretData) (kubestore.SecretData, error)) (kubestore.SecretData, error) {
	for {
		data, err := s.store.UpdateSecret(ctx, suffix, change)
		if !errors.Is(err, store.ErrUnavailable) {
			return data, err
		}
		s.logger.Warn("waiting for Kubernetes", "error", err)
		if !backoff.Sleep(ctx, kubernetesRetryDelay) {
			return nil, ctx.Err()
		}
	}
}

// writeAdminSecret is writeClientDir for a Secret.
func (s *Secrets) writeAdminSecret(ctx context.Context, authority *identity.Authority, server string) error {
	_, err := s.store.UpdateSecret(ctx, kubestore.AdminSecret, func(data kubestore.SecretData) (kubestore.SecretData, error) {
		old, _ := clientconfig.Parse(data[clientconfig.FileName]) // A damaged one has no token to keep.
		config, err := adminConfig(ctx, authority, server, old)
		return kubestore.SecretData{clientconfig.FileName: config.Marshal(), caFile: authority.CAPEM()}, err
	})
	return err
}
