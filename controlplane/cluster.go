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
	"net/url"
	"slices"
	"time"

	"k8s.io/client-go/dynamic"

	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/core/storage"
	"github.com/warren-rde/warren/controlplane/runtime/kube"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/store/kubestore"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/clientconfig"
)

// kubernetesRetryDelay is the pause before the API server is tried again.
const kubernetesRetryDelay = 2 * time.Second

// A Cluster is an installation's place in Kubernetes. With one, all that must
// last is kept there, etcd holds only what can be rebuilt, and the leader runs
// the operator.
type Cluster struct {
	// operator lacks what depends on the CA or on a term of leadership.
	operator kube.Config
	store    *kubestore.Store
	pods     *kube.Pods
	records  storage.Store
	objects  dynamic.Interface
	logger   *slog.Logger

	scaleServices, keepServicesAwake bool
}

// NewCluster checks the configuration. It does not contact the API server.
func NewCluster(config ClusterConfig, logger *slog.Logger) (_ *Cluster, err error) {
	c := &Cluster{logger: logger, scaleServices: config.ScaleServices, keepServicesAwake: config.KeepServicesAwake}
	if c.operator, err = config.check(); err != nil {
		return nil, err
	}
	c.operator.Logger = logger
	if c.store, err = kubestore.New(c.operator.REST, c.operator.Installation, logger); err != nil {
		return nil, err
	}
	if c.pods, err = kube.NewPods(c.operator.REST, c.operator.Installation); err != nil {
		return nil, err
	}
	in := c.operator.Installation
	if c.records, err = storage.OnKubernetes(c.operator.REST, in.Namespace, in.Name+"/"+api.Provider); err != nil {
		return nil, err
	}
	c.objects, err = dynamic.NewForConfig(c.operator.REST)
	return c, err
}

// JoinToken returns the token that gateways mount, making it at the first start.
func (c *Cluster) JoinToken(ctx context.Context) (string, error) {
	data, err := c.ensureSecret(ctx, kubestore.JoinSecret, func() (kubestore.SecretData, error) {
		return kubestore.SecretData{"token": []byte(rand.Text() + rand.Text())}, nil
	})
	return string(data["token"]), err
}

// EtcdTLS returns a client's configuration for the installation's own etcd, from
// the Secret that its members mount, making that and the node daemons' at the first start.
func (c *Cluster) EtcdTLS(ctx context.Context) (*tls.Config, error) {
	config, membersCA, err := c.etcdTLS(ctx, c.operator.Installation.Name+"-etcd")
	if err != nil {
		return nil, err
	}
	// A node can read the whole of any Secret that its pods mount, so theirs has a copy of the members' CA.
	_, err = c.updateSecret(ctx, kubestore.EtcdNodeSecret, func(data kubestore.SecretData) (kubestore.SecretData, error) {
		if len(data) > 0 && bytes.Equal(data["ca.crt"], membersCA) {
			return data, nil
		}
		ca, certificate, key, err := identity.NewEtcdCertificate(nil)
		return kubestore.SecretData{"ca.crt": membersCA, "client-cas.crt": slices.Concat(membersCA, ca), "tls.crt": certificate, "tls.key": key}, err
	})
	return config, err
}

// EtcdTLS is Cluster.EtcdTLS for an installation of node daemons alone, whose etcd
// is behind the named Service.
func (in Installation) EtcdTLS(ctx context.Context, service string, logger *slog.Logger) (_ *tls.Config, err error) {
	c := &Cluster{logger: logger}
	if c.operator.Installation, err = in.check(); err != nil {
		return nil, err
	}
	if c.store, err = kubestore.New(in.REST, c.operator.Installation, logger); err != nil {
		return nil, err
	}
	config, _, err := c.etcdTLS(ctx, service)
	return config, err
}

func (c *Cluster) etcdTLS(ctx context.Context, service string) (_ *tls.Config, ca []byte, _ error) {
	in := c.operator.Installation
	service += "." + in.Namespace + ".svc"
	data, err := c.ensureSecret(ctx, kubestore.EtcdSecret, func() (kubestore.SecretData, error) {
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

// ensureSecret returns a Secret's content, which comes from create only if no replica has stored any before.
func (c *Cluster) ensureSecret(ctx context.Context, suffix string, create func() (kubestore.SecretData, error)) (kubestore.SecretData, error) {
	return c.updateSecret(ctx, suffix, func(data kubestore.SecretData) (kubestore.SecretData, error) {
		if len(data) > 0 {
			return data, nil
		}
		return create()
	})
}

// updateSecret waits for an API server that is away.
func (c *Cluster) updateSecret(ctx context.Context, suffix string, change func(kubestore.SecretData) (kubestore.SecretData, error)) (kubestore.SecretData, error) {
	for {
		data, err := c.store.UpdateSecret(ctx, suffix, change)
		if !errors.Is(err, store.ErrUnavailable) {
			return data, err
		}
		c.logger.Warn("waiting for Kubernetes", "error", err)
		if !backoff.Sleep(ctx, kubernetesRetryDelay) {
			return nil, ctx.Err()
		}
	}
}

// writeAdminSecret is writeClientDir for a Secret.
func (c *Cluster) writeAdminSecret(ctx context.Context, authority *identity.Authority, server string) error {
	_, err := c.store.UpdateSecret(ctx, kubestore.AdminSecret, func(data kubestore.SecretData) (kubestore.SecretData, error) {
		old, _ := clientconfig.Parse(data[clientconfig.FileName]) // A damaged one has no token to keep.
		config, err := adminConfig(ctx, authority, server, old)
		return kubestore.SecretData{clientconfig.FileName: config.Marshal(), caFile: authority.CAPEM()}, err
	})
	return err
}

// internalHosts lists the names by which gateways are reached from pods, and
// through "kubectl port-forward".
func (c *Cluster) internalHosts() []string {
	in := c.operator.Installation
	service := in.Name + "." + in.Namespace
	server, _ := url.Parse(c.operator.ServerURL) // It has been checked.
	return []string{server.Hostname(), service, service + ".svc", service + ".svc.cluster.local", "localhost"}
}
